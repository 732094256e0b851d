use super::*;

#[test]
fn a_guests_oldest_sessions_make_way_and_nobody_elses() {
    let mut state = State::default();
    let mut add = |secret: &str, guest: Option<&str>, second: usize| {
        let sign_in = SignIn {
            kind: SignInKind::Session,
            address: String::new(),
            owner_token_hash: None,
            guest: guest.map(|hash| Guest::Machine(hash.into())),
            expires: Timestamp::from_second(second as i64).unwrap(),
        };
        state.add_sign_in(secret, sign_in);
    };
    add("owner", None, 0);
    add("other", Some("other"), 0);
    (0..=MAX_PER_GUEST).for_each(|number| add(&number.to_string(), Some("eager"), number));
    let has = |secret| state.sign_ins.contains_key(&token_hash(secret));
    assert_eq!(["owner", "other", "0", "1"].map(has), [true, true, false, true]);
    assert_eq!(state.sign_ins.len(), MAX_PER_GUEST + 2);
}
