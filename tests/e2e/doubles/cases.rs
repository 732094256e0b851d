//! Ways in which one call is reported under several keys, and ways in which two calls look alike.

use tokenledger_proto::otlp::LogRecord;

use super::reports::{Call, World};

pub struct Case {
    pub name: &'static str,
    /// The third comes from a second machine.
    pub uploads: fn(&World) -> [Vec<LogRecord>; 3],
    /// Session, request id, input + cache reads > output, and which sources saw it.
    pub expected: &'static [&'static str],
}

const FIRST: Call = Call(0, 10, 500, 40);
/// Its prompt is the size of the first's.
const SECOND: Call = Call(20, 10, 500, 60);
const THIRD: Call = Call(40, 20, 0, 70);
const TITLE: Call = Call(21, 7, 0, 9);
const HOUR_BEFORE: Call = Call(-3600, 5, 0, 30);

const fn zeroed(Call(second, ..): Call) -> Call {
    Call(second, 0, 0, 0)
}

pub const OLD_TELEMETRY: Case = Case {
    name: "telemetry with no request ids",
    uploads: |w| {
        [
            vec![
                w.line("s", "r1", Call(0, 30, 0, 40)),
                w.line("s", "r2", SECOND),
                w.line("s", "r3", THIRD),
            ],
            vec![w.event("s", "", Call(0, 30, 0, 40)), w.title("s", "", TITLE)],
            vec![w.event("s", "", SECOND), w.event("s", "", THIRD)],
        ]
    },
    expected: &["s - 7+0>9 o", "s r1 30+0>40 to", "s r2 10+500>60 to", "s r3 20+0>70 to"],
};

pub const RETRACTED: Case = Case {
    name: "a request whose id was retracted from another",
    uploads: |w| {
        [
            vec![w.line("s", "b", Call(0, 10, 0, 40))],
            vec![w.retraction("b"), w.line("s", "a", Call(0, 10, 0, 40)), w.line("s", "b~", THIRD)],
            vec![w.event("s", "b", THIRD)],
        ]
    },
    expected: &["s a 10+0>40 t", "s b 20+0>70 to"],
};

pub const RESUMED: Case = Case {
    name: "a new session id in telemetry after a resume",
    uploads: |w| {
        [
            vec![w.line("s", "r0", HOUR_BEFORE), w.line("s", "r1", FIRST), w.tool_line("s")],
            vec![w.event("s", "r0", HOUR_BEFORE), w.event("new", "r1", FIRST)],
            vec![w.title("new", "side", TITLE), w.tool_event("new"), w.error_event("new")],
        ]
    },
    expected: &[
        "s Read to",
        "s overloaded",
        "s r0 5+0>30 to",
        "s r1 10+500>40 to",
        "s side 7+0>9 o",
    ],
};

pub static CASES: [Case; 18] = [
    OLD_TELEMETRY,
    RETRACTED,
    RESUMED,
    Case {
        name: "lines with no counts, and a new session id after a resume",
        uploads: |w| {
            [
                vec![w.line("s", "r0", HOUR_BEFORE), w.unfinished("s", "msg1", zeroed(THIRD))],
                vec![w.event("s", "r0", HOUR_BEFORE)],
                vec![w.event("new", "", THIRD)],
            ]
        },
        expected: &["s - 20+0>70 to", "s r0 5+0>30 to"],
    },
    Case {
        name: "events with no ids and prompts of one size",
        uploads: |w| {
            [
                vec![w.line("s", "r1", FIRST), w.line("s", "r2", SECOND)],
                vec![w.event("s", "", SECOND)],
                vec![w.event("s", "", FIRST), w.event("s", "", Call(600, 10, 500, 40))],
            ]
        },
        expected: &["s - 10+500>40 o", "s r1 10+500>40 to", "s r2 10+500>60 to"],
    },
    Case {
        name: "a line with no request id and an event with one",
        uploads: |w| [vec![w.line("s", "msg1", FIRST)], vec![w.event("s", "r1", FIRST)], vec![]],
        expected: &["s r1 10+500>40 to"],
    },
    Case {
        name: "a resume with no request ids in telemetry",
        uploads: |w| {
            [
                vec![w.line("s", "r0", HOUR_BEFORE), w.line("s", "r1", FIRST)],
                vec![
                    w.event("new", "", FIRST),
                    w.title("new", "", TITLE),
                    w.event("new", "", THIRD),
                ],
                vec![w.line("s", "r3", THIRD)],
            ]
        },
        expected: &["s - 7+0>9 o", "s r0 5+0>30 t", "s r1 10+500>40 to", "s r3 20+0>70 to"],
    },
    Case {
        name: "a resume with no request ids at all",
        uploads: |w| {
            [
                vec![w.line("s", "msg0", HOUR_BEFORE)],
                vec![w.line("s", "msg1", FIRST)],
                vec![w.event("new", "", FIRST)],
            ]
        },
        expected: &["s - 10+500>40 to", "s - 5+0>30 t"],
    },
    Case {
        name: "an unmarked fork, read before its maker",
        uploads: |w| {
            [
                vec![w.line("fork", "r1", FIRST), w.line("fork", "r3", THIRD)],
                vec![w.event("maker", "r1", FIRST), w.title("maker", "side", TITLE)],
                vec![w.event("fork", "r3", THIRD)],
            ]
        },
        expected: &["fork r3 20+0>70 to", "maker r1 10+500>40 to", "maker side 7+0>9 o"],
    },
    Case {
        name: "an unmarked fork with no telemetry of its own",
        uploads: |w| {
            [
                vec![w.line("fork", "r1", FIRST)],
                vec![w.event("maker", "r1", FIRST)],
                vec![w.line("maker", "r3", THIRD)],
            ]
        },
        expected: &["maker r1 10+500>40 to", "maker r3 20+0>70 t"],
    },
    Case {
        name: "a gateway that opens each stream with no usage",
        uploads: |w| {
            let lines = [("msg1", FIRST), ("msg2", THIRD), ("msg3", Call(90, 0, 0, 0))];
            [
                lines.map(|(id, call)| w.unfinished("s", id, zeroed(call))).to_vec(),
                vec![w.event("s", "", FIRST), w.title("s", "", Call(90, 7, 0, 9))],
                vec![w.event("s", "", THIRD), w.event("s", "", Call(300, 50, 0, 80))],
            ]
        },
        expected: &[
            "s - 0+0>0 t",
            "s - 10+500>40 to",
            "s - 20+0>70 to",
            "s - 50+0>80 o",
            "s - 7+0>9 o",
        ],
    },
    Case {
        name: "a gateway that opens with an estimate, and has ids on either side or both",
        uploads: |w| {
            [
                vec![
                    w.unfinished("s", "r1", Call(0, 480, 0, 1)),
                    w.unfinished("s", "r2", zeroed(SECOND)),
                ],
                vec![
                    w.event("s", "r1", FIRST),
                    w.event("s", "", SECOND),
                    w.event("s", "r3", THIRD),
                ],
                vec![w.unfinished("s", "msg3", Call(40, 25, 0, 1))],
            ]
        },
        expected: &["s r1 10+500>40 to", "s r2 10+500>60 to", "s r3 20+0>70 to"],
    },
    Case {
        name: "a line that is finished after its event came",
        uploads: |w| {
            [
                vec![w.unfinished("s", "r1", Call(0, 10, 500, 1))],
                vec![w.event("s", "", FIRST)],
                vec![w.line("s", "r1", FIRST)],
            ]
        },
        expected: &["s r1 10+500>40 to"],
    },
    Case {
        name: "a second machine's unmarked copies of lines with no request id",
        uploads: |w| {
            let lines = |session, last| {
                vec![
                    w.line(session, "msg1", FIRST),
                    w.line(session, "", THIRD),
                    w.line(session, "msg4", last),
                ]
            };
            let own = w.line("fork", "msg2", SECOND);
            [
                lines("s", Call(50, 8, 0, 5)),
                vec![w.title("s", "", TITLE)],
                [lines("fork", Call(50, 0, 0, 0)), vec![own]].concat(),
            ]
        },
        expected: &[
            "fork - 10+500>60 t",
            "s - 10+500>40 t",
            "s - 20+0>70 t",
            "s - 7+0>9 o",
            "s - 8+0>5 t",
        ],
    },
    Case {
        name: "two sessions that make like calls side by side",
        uploads: |w| {
            [
                vec![w.line("a", "r1", FIRST), w.line("b", "", FIRST), w.line("c", "", FIRST)],
                vec![w.event("d", "", FIRST)],
                vec![w.line("e", "msg1", FIRST)],
            ]
        },
        expected: &[
            "a r1 10+500>40 t",
            "b - 10+500>40 t",
            "c - 10+500>40 t",
            "d - 10+500>40 o",
            "e - 10+500>40 t",
        ],
    },
    Case {
        name: "like calls with request ids of their own",
        uploads: |w| {
            [
                vec![w.line("s", "r1", FIRST)],
                vec![w.event("s", "r2", FIRST)],
                vec![w.title("s", "", TITLE)],
            ]
        },
        expected: &["s - 7+0>9 o", "s r1 10+500>40 t", "s r2 10+500>40 o"],
    },
    Case {
        name: "a like event whose own line comes later",
        uploads: |w| {
            [
                vec![w.line("s", "r1", FIRST)],
                vec![w.event("s", "", Call(5, 10, 500, 40))],
                vec![w.line("s", "msg2", Call(5, 10, 500, 40))],
            ]
        },
        expected: &["s - 10+500>40 to", "s r1 10+500>40 t"],
    },
    Case {
        name: "a cancelled call, and another that only telemetry saw",
        uploads: |w| {
            [
                vec![w.unfinished("s", "msg1", Call(0, 10, 500, 1))],
                vec![w.event("s", "", THIRD)],
                vec![],
            ]
        },
        expected: &["s - 10+500>1 t", "s - 20+0>70 o"],
    },
];
