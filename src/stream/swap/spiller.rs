//! The thread that writes the swap's journal, and deletes what has been delivered.

use std::time::{Duration, Instant};

use super::outlet::size_of_parts;
use super::pace::{Race, SwapSpeed};
use super::reserve::Reserve;
use super::staging::{Amount, Staging, cost_of};
use super::state::{self, Phase, Shared};
use crate::error::{Result, bail};
use crate::logging::log;
use crate::os::{self, lock};
use crate::stream::journal::Writer;

/// How long messages gather for a batch.
const GATHERING: Duration = Duration::from_millis(2);
/// Between tries on a full swap or disk.
const RETRY: Duration = Duration::from_millis(20);
/// Between looks at whether the reserve is still needed.
const RESERVE_LOOK: Duration = Duration::from_secs(1);
/// While the sender gives way.
const DRAINED_PER_SPILLED: u64 = 3;

/// Returns the writer when the swap ends, and leaves it the reserve's space.
pub fn run(shared: &Shared, mut writer: Writer, speed: SwapSpeed) -> Writer {
    let (mut batch, mut deleted_below, mut handed) = (Staging::default(), 0, 0);
    let (mut due, mut not_before) = (None, Instant::now());
    let mut race = Race::new(speed);
    let mut reserve = None;
    let mut state = lock(&shared.state);
    while state.phase != Phase::Ending {
        if let done = state.done
            && done > deleted_below
        {
            drop(state);
            if let Err(cause) = writer.delete_below(done)
                && shared.throttle.allows("delete")
            {
                log!(Error, "{}: {cause}", shared.label);
            }
            state = lock(&shared.state);
            (deleted_below, state.disk_bytes) = (done, writer.size());
        }
        if let Some(unneeded) = reserve.take_if(|_| state.backlog() == 0 && state.done == state.written) {
            drop((state, unneeded));
            state = lock(&shared.state);
            continue;
        }
        let now = Instant::now();
        due = shared.must_spill(&state).then(|| due.unwrap_or(now + GATHERING));
        if let (Some(_), Amount { messages, cost }) = (due, state.waiting.amount()) {
            let is_held = !shared.has_room(&state);
            state.gives_way = race.must_give_way(now, (state.written, state.handed), cost / messages, is_held);
            if state.gives_way && state.handed - handed < DRAINED_PER_SPILLED * state.last_spill {
                not_before = now + GATHERING;
            }
        }
        let start = due.map(|due| not_before.max(if shared.has_batch(&state) { now } else { due }));
        if start.is_none_or(|start| now < start) {
            if state.phase != Phase::Ending && state.done == deleted_below {
                let most = start.map(|start| start - now).or(reserve.as_ref().map(|_| RESERVE_LOOK));
                state = state::wait(&shared.for_spiller, state, most);
            }
            continue;
        }
        std::mem::swap(&mut batch, &mut state.waiting);
        state.spilling = batch.amount();
        writer.expect_reader(std::mem::replace(&mut handed, state.handed) != state.handed);
        drop(state);

        reserve.get_or_insert_with(|| {
            let Amount { messages, cost } = batch.amount();
            Reserve::take(&shared.folder, &shared.most_in_memory(cost / messages))
        });
        if writer.size() == 0 && shared.throttle.allows("start") {
            log!(
                Info,
                "{}: the queue is full, so messages go to the swap in {}",
                shared.label,
                shared.folder.display()
            );
        }
        if let Err(cause) =
            spill(&mut batch, &mut writer, shared.options.size, shared.transport.relief().largest_message())
        {
            not_before = Instant::now() + RETRY;
            if shared.throttle.allows("full") {
                log!(Warn, "{}: sending waits, and nothing is lost: {cause}", shared.label);
            }
        }

        state = lock(&shared.state);
        state.waiting.prepend(&mut batch);
        state.last_spill = writer.flushed_index() - state.written;
        (state.spilling, state.written, state.disk_bytes) = (Amount::default(), writer.flushed_index(), writer.size());
        due = None;
        shared.tell_of_room(&mut state);
        shared.for_drainer.notify_one();
    }
    writer
}

/// Writes messages while the journal stays within `limit`, and releases those that are in its files.
pub fn spill(batch: &mut Staging, writer: &mut Writer, limit: u64, largest_message: u64) -> Result<()> {
    let (first, time, mut size) = (writer.flushed_index(), os::wall_clock_ns(), writer.size());
    let appended = batch.messages().try_for_each(|parts| {
        size += cost_of(parts);
        if size > limit {
            bail!(NoMemory, "the swap has reached its swapSize of {limit} bytes");
        }
        if let Some(size) = Some(size_of_parts(parts)).filter(|&size| size > largest_message) {
            bail!(NoMemory, "a message of {size} bytes from a region could not come back; raise --shm-segment-size");
        }
        writer.append(parts[0].position, time, parts)
    });
    let flushed = writer.flush();
    writer.discard();
    batch.release(writer.flushed_index() - first);
    appended.and(flushed)
}
