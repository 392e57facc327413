//! Regions in private memory or in a file. A block returns when libzmq and every message have let go of it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{self, PathBuf};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

use crate::error::{Context, Result, bail, error};
use crate::message::{self, Payload};
use crate::os::fork::Lineage;
use crate::os::{self, Deadline, futex, lock};
use crate::region::{self, Block, Catalogue, Lender, Mapping, RegionInfo, RegionOptions};

/// The regions of one transport.
#[derive(Default)]
pub struct Regions {
    listed: Mutex<Listed>,
    changes: AtomicU32,
}

#[derive(Default)]
struct Listed {
    by_id: BTreeMap<u16, RegionInfo>,
    last_id: u16,
}

impl Regions {
    pub fn create(self: &Arc<Self>, size: usize, options: &RegionOptions) -> Result<Arc<dyn Lender>> {
        let mut listed = lock(&self.listed);
        let id = listed.choose_id(options.id)?;
        let (file, temporary) = if options.path.is_empty() { (None, None) } else { open_file(id, size, options)? };
        let mapping = Arc::new(Mapping::new(file.as_ref(), size, options.creation_flags)?);
        let info = RegionInfo { managed: false, id, user_flags: options.user_flags, mapping: mapping.clone() };
        listed.by_id.insert(id, info);
        self.announce();
        let returns =
            Returns { mapping, blocks: Mutex::default(), signal: AtomicU32::new(QUIET), lineage: Lineage::current() };
        let (returns, regions) = (Arc::new(returns), self.clone());
        Ok(Arc::new(PrivateRegion { id, returns, out: CachePadded::default(), regions, _temporary: temporary }))
    }

    fn announce(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
        futex::wake_all(&self.changes);
    }
}

impl Listed {
    fn choose_id(&mut self, wanted: Option<u16>) -> Result<u16> {
        match wanted {
            Some(id) if self.by_id.contains_key(&id) => bail!(State, "region {id} exists already; choose another id"),
            Some(id) => Ok(id),
            None => {
                let mut ids = (1..=u16::MAX).cycle().skip(self.last_id.into()).take(u16::MAX.into());
                let free = ids.find(|id| !self.by_id.contains_key(id));
                self.last_id = free.ok_or_else(|| error!(Limit, "all {} region ids are in use", u16::MAX))?;
                Ok(self.last_id)
            }
        }
    }
}

impl Catalogue for Regions {
    fn list(&self) -> Result<Vec<RegionInfo>> {
        Ok(lock(&self.listed).by_id.values().cloned().collect())
    }

    fn changes(&self) -> &AtomicU32 {
        &self.changes
    }

    fn is_local_only(&self) -> bool {
        true
    }
}

/// A file that is removed with this.
struct Temporary(PathBuf);

impl Drop for Temporary {
    fn drop(&mut self) {
        // Its owner may have removed it.
        let _ = fs::remove_file(&self.0);
    }
}

/// A file that stays is found again by its id. Any other has a name of its own, as each transport counts from 1.
fn open_file(id: u16, size: usize, options: &RegionOptions) -> Result<(Option<File>, Option<Temporary>)> {
    let is_temporary = options.remove_on_destruction;
    let suffix = if is_temporary { format!("_{:016x}", os::random()) } else { String::new() };
    let name = format!("{}fmq_zeromq_region_{id}{suffix}", options.path);
    let open = || -> std::io::Result<_> {
        let path = path::absolute(&name)?;
        let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        let temporary = is_temporary.then(|| Temporary(path));
        region::back(&file, 0, size as u64)?;
        if file.metadata()?.len() < size as u64 {
            file.set_len(size as u64)?;
        }
        Ok((Some(file), temporary))
    };
    open().context(format_args!("create region file {name} of {size} bytes"))
}

struct PrivateRegion {
    id: u16,
    returns: Arc<Returns>,
    /// Blocks that were lent and not yet collected.
    out: CachePadded<AtomicUsize>,
    regions: Arc<Regions>,
    _temporary: Option<Temporary>,
}

const QUIET: u32 = 0;
const RAISED: u32 = 1;
const SLEEPING: u32 = 2;

/// What a block that is out keeps alive.
struct Returns {
    mapping: Arc<Mapping>,
    blocks: Mutex<Vec<Block>>,
    signal: AtomicU32,
    lineage: Lineage,
}

impl Returns {
    fn raise(&self) {
        if self.signal.swap(RAISED, Ordering::SeqCst) == SLEEPING {
            futex::wake_all(&self.signal);
        }
    }
}

struct Loan {
    block: Block,
    returns: Arc<Returns>,
}

impl Drop for Loan {
    fn drop(&mut self) {
        if !self.returns.lineage.is_inherited() {
            lock(&self.returns.blocks).push(self.block);
            self.returns.raise();
        }
    }
}

impl Lender for PrivateRegion {
    fn id(&self) -> u16 {
        self.id
    }

    fn mapping(&self) -> &Arc<Mapping> {
        &self.returns.mapping
    }

    fn lend(&self, address: usize, size: usize, hint: usize, into: &mut Payload) -> Result<()> {
        let block = Block { address, size, hint };
        self.out.fetch_add(1, Ordering::Relaxed);
        let loan = Loan { block, returns: self.returns.clone() };
        // SAFETY: the block lies inside the mapping, which the loan keeps alive.
        *into = unsafe { message::foreign(block.address as *mut u8, block.size, loan) };
        Ok(())
    }

    fn collect(&self, returned: &mut Vec<Block>) -> usize {
        let mut blocks = lock(&self.returns.blocks);
        let count = blocks.len();
        returned.append(&mut blocks);
        self.out.fetch_sub(count, Ordering::Relaxed) - count
    }

    fn wait(&self, deadline: Deadline) {
        let signal = &self.returns.signal;
        if signal.compare_exchange(QUIET, SLEEPING, Ordering::SeqCst, Ordering::SeqCst).is_ok() {
            futex::wait(signal, SLEEPING, deadline);
        }
        // A swap, so that this sees all that was done before the signal was raised.
        signal.swap(QUIET, Ordering::SeqCst);
    }

    fn wake(&self) {
        self.returns.raise();
    }
}

impl Drop for PrivateRegion {
    fn drop(&mut self) {
        lock(&self.regions.listed).by_id.remove(&self.id);
        self.regions.announce();
    }
}
