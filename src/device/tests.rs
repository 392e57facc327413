//! The state machine, on examples and on generated requests.

use std::thread;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::error::error;

fn states() -> impl Iterator<Item = State> {
    (State::Idle as usize..).map_while(State::from_index)
}

/// Follows `choose`, or else `AUTO`, as far as that goes.
fn walk(from: State, choose: fn(State) -> Option<Transition>) -> Vec<State> {
    let step = |state: &State| state.after(choose(*state).unwrap_or(Transition::Auto));
    std::iter::successors(Some(from), step).take(20).collect()
}

#[test]
fn a_controller_reaches_running_and_the_exit_from_every_state() {
    for state in states() {
        assert_eq!(walk(state, State::toward_exit).last(), Some(&State::Exiting), "from {state}");
        if state != State::Exiting {
            assert_eq!(walk(state, State::toward_running).last(), Some(&State::Running), "from {state}");
        }
    }
    assert_eq!(walk(State::Idle, State::toward_running), states().take(10).collect::<Vec<_>>());
}

#[test]
fn only_an_error_overrides_a_pending_transition() {
    let machine = Machine::new(|_| ());
    machine.request(Transition::InitDevice).unwrap();
    assert!(machine.request(Transition::End).unwrap_err().text().contains("under way"));
    machine.request(Transition::ErrorFound).unwrap();
    assert!(machine.run(&|_| Ok(()), &|_| Ok(())).is_err());
    assert_eq!(machine.next_entered(Deadline::Never).unwrap(), State::Error);
    assert!(machine.must_yield() && machine.request(Transition::ErrorFound).is_err());
}

#[test]
fn the_first_failure_is_returned_and_every_subscriber_hears_of_the_error() {
    let (machine, heard) = (Machine::new(|_| ()), Arc::new(Mutex::new(Vec::new())));
    let record = heard.clone();
    machine.state_subscribers().add("a", Box::new(|state| Err(error!(Callback, "failed in {state}"))));
    let listen = move |state| {
        lock(&record).push(state);
        Ok(())
    };
    machine.state_subscribers().add("b", Box::new(listen));
    assert_eq!(machine.run(&|_| Ok(()), &|_| Ok(())).unwrap_err().text(), "failed in IDLE");
    assert_eq!(*lock(&heard), [State::Idle, State::Error]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    /// Whatever two controllers ask for at once, each accepted transition is announced, and then leads to one state.
    #[test]
    fn racing_requests_make_one_legal_path(scripts in prop::array::uniform2(prop::collection::vec(0..11usize, 0..300))) {
        let (machine, announced) = (Machine::new(|_| ()), Arc::new(Mutex::new(Vec::new())));
        let record = announced.clone();
        machine.transition_subscribers().add("log", Box::new(move |transition| lock(&record).push(transition)));
        let path = Mutex::new(vec![State::Idle]);
        let enter = |state| {
            let mut path = lock(&path);
            let cause = lock(&announced)[path.len() - 1];
            assert_eq!(path[path.len() - 1].after(cause), Some(state));
            path.push(state);
            Ok(())
        };
        let ask = |script: &[usize]| {
            let accepted = script.iter().filter(|&&at| machine.request(Transition::from_index(at).unwrap()).is_ok());
            accepted.inspect(|_| thread::yield_now()).count()
        };
        let accepted = thread::scope(|scope| {
            let runner = scope.spawn(|| machine.run(&|_| Ok(()), &enter));
            let rival = scope.spawn(|| ask(&scripts[0]));
            let mut accepted = ask(&scripts[1]) + rival.join().unwrap();
            while !runner.is_finished() {
                accepted += usize::from(machine.advance(|state| state.toward_exit().or(Some(Transition::Auto))));
                thread::yield_now();
            }
            runner.join().unwrap().map(|()| accepted)
        });
        prop_assert_eq!(accepted.unwrap(), lock(&path).len() - 1);
        prop_assert_eq!(machine.state(), State::Exiting);
    }
}
