use super::*;
use crate::api::{Role, ViewerRole};
use crate::state::{Offer, People};

/// Makes one change of the kinds that owners and machines make.
fn change(state: &mut State, random: &mut fastrand::Rng) {
    let (name, fresh) = (random.u8(..2).to_string(), random.u64(..).to_string());
    let Some(workspace) = state.workspaces.get_mut(&name) else {
        state.workspaces.insert(name, Workspace::new(WorkspaceKind::Team, fresh));
        return;
    };
    let (token, code) = (random.choice(state.tokens.keys()), random.choice(state.codes.keys()));
    let email = random.u8(..3).to_string();
    match (random.u8(..20), token.cloned(), code.cloned()) {
        (0, ..) => state.remove_workspace(&name),
        (1, Some(hash), _) => _ = state.tokens.remove(&hash),
        (2, Some(hash), _) => state.tokens.get_mut(&hash).unwrap().name = fresh,
        (3, Some(hash), _) => state.tokens.get_mut(&hash).unwrap().revoked = Some(Timestamp::MAX),
        (4, _, Some(hash)) => _ = state.codes.remove(&hash),
        (5, ..) => {
            let purpose =
                Purpose::Invitation(Offer { workspace: name, uses_left: 1, ..Offer::default() });
            state.codes.insert(fresh, Code { expires: Timestamp::MAX, purpose });
        }
        (6, ..) => workspace.account = random.bool().then_some(fresh),
        (7 | 8, ..) => _ = workspace.emails.insert(email),
        (9, ..) if workspace.emails.len() > 1 => _ = workspace.emails.remove(&email),
        (10, Some(hash), _) => state.tokens.get_mut(&hash).unwrap().may_read ^= true,
        (11, Some(hash), _) => state.tokens.get_mut(&hash).unwrap().person = fresh,
        (12, Some(hash), _) => state.tokens.get_mut(&hash).unwrap().person.clear(),
        (13, _, Some(hash)) => {
            state.codes.get_mut(&hash).and_then(Code::offer_mut).unwrap().barred.insert(fresh);
        }
        (14 | 15, ..) => {
            let entry = ViewerEntry {
                domain: String::new(),
                people: People::default(),
                role: ViewerRole::Team,
                workspace: name.clone(),
                teams: vec![fresh],
                added: Timestamp::MAX,
            };
            state.viewers.insert(name + &email, entry);
        }
        (16, ..) => _ = state.viewers.remove(&(name + &email)),
        _ => _ = state.tokens.insert(fresh.clone(), TokenInfo::new(fresh, Role::Machine, name)),
    }
}

fn applied(state: &State, edits: &[&[Edit]]) -> State {
    let (mut state, stored) = (state.clone(), serde_json::to_string(&edits.concat()).unwrap());
    let edits: Vec<Edit> = serde_json::from_str(&stored).unwrap();
    edits.iter().for_each(|edit| edit.apply(&mut state));
    state
}

#[test]
fn what_one_receiver_takes_away_no_other_gives_back() {
    let (mut random, mut base) = (fastrand::Rng::with_seed(5), State::default());
    for _ in 0..3000 {
        let (mut ours, mut theirs) = (base.clone(), base.clone());
        change(&mut ours, &mut random);
        change(&mut theirs, &mut random);
        let (one, other) = (between(&base, &ours), between(&base, &theirs));
        assert!(applied(&base, &[&one]) == ours);
        for merged in [applied(&base, &[&one, &other]), applied(&base, &[&other, &one])] {
            for (hash, token) in &merged.tokens {
                let was_live = ours.tokens.get(hash).is_some_and(|it| it.revoked.is_none());
                assert!(token.revoked.is_some() || was_live || !base.tokens.contains_key(hash));
                assert!(merged.workspaces.contains_key(&token.workspace));
                if let (Some(before), Some(kept)) = (base.tokens.get(hash), ours.tokens.get(hash)) {
                    assert!(!token.may_read || kept.may_read || !before.may_read);
                    assert!(
                        token.person.is_empty()
                            || !kept.person.is_empty()
                            || before.person.is_empty()
                    );
                }
            }
            for (hash, code) in &merged.codes {
                assert!(ours.codes.contains_key(hash) || !base.codes.contains_key(hash));
                assert!(merged.workspaces.contains_key(code.workspace()));
            }
            for (hash, entry) in &merged.viewers {
                assert!(ours.viewers.contains_key(hash) || !base.viewers.contains_key(hash));
                assert!(merged.workspaces.contains_key(&entry.workspace));
            }
            for (name, before) in &base.workspaces {
                let Some(after) = merged.workspaces.get(name) else { continue };
                let kept = &ours.workspaces[name].emails;
                assert!(before.emails.difference(kept).all(|it| !after.emails.contains(it)));
                assert!(kept.is_empty() || !after.emails.is_empty());
            }
        }
        base = ours;
    }
}
