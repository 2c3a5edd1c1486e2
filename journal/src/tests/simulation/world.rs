//! A store, its disk and its model, and the rule that ties them together across failures.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use fastrand::Rng;

use super::model::Model;
use crate::{
    Error, Inspection, Options, Recovery,
    store::{Source, Store},
    tests::memory_disk::{Fault, MemoryDisk},
};

pub struct World {
    pub random: Rng,
    pub disk: MemoryDisk,
    pub options: Options,
    pub store: Arc<Store>,
    pub model: Model,
    /// Parts that have been given to the store, to look for once they are dropped.
    pub made: Vec<bytes::Bytes>,
    /// The end of the records whose appends have been confirmed.
    pub confirmed: Arc<AtomicU64>,
    /// Whether recoveries are interrupted too.
    pub stormy: bool,
}

impl World {
    pub fn new(seed: u64, stormy: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let options = Options {
            segment_bytes: random.u64(300..2000),
            cache_bytes: [0, 500, 1 << 20][random.usize(..3)],
            spare_segments: random.usize(..3),
            create: true,
        };
        let disk = MemoryDisk::new(random.u64(..));
        let store = Arc::new(Store::open(disk.folder(), Some(disk.history()), options).unwrap().0);
        let (model, made, confirmed) = Default::default();
        Self { random, disk, options, store, model, made, confirmed, stormy }
    }

    pub fn arm_random_fault(&mut self) {
        let fault = [Fault::Crash, Fault::Crash, Fault::Error, Fault::Full][self.random.usize(..4)];
        let within = [4, 16, 64][self.random.usize(..3)];
        self.disk.fail_in(self.random.usize(..within), fault);
    }

    /// Takes the result of an operation that passes through `stages`, each atomic and durable,
    /// and says whether it succeeded. If it failed, any stage or none may have been reached.
    pub fn outcome<T>(&mut self, result: Result<T, Error>, mut stages: Vec<Model>) -> bool {
        let Err(error) = result else {
            self.model = stages.pop().unwrap_or_else(|| self.model.clone());
            self.confirmed.fetch_min(self.model.log.end, SeqCst);
            return true;
        };
        let injected =
            matches!(error, Error::Disk { .. } | Error::Poisoned(_) | Error::HistoryAway { .. });
        assert!(injected, "{error}");
        self.disk.state().full = false;
        if self.disk.state().crashed || self.store.tail.lock().running().is_err() {
            self.restart(stages);
        } else {
            // The journal goes on, so the failure must have lost nothing, synced or not.
            stages.insert(0, self.model.clone());
            self.settle_on(stages);
        }
        false
    }

    /// Kills the process or cuts the power, and checks what recovery makes of it.
    pub fn restart(&mut self, stages: Vec<Model>) {
        let recovery = self.reopen();
        assert!(recovery.damaged.is_empty() && !recovery.bounds_lost, "{recovery:?}");
        let confirmed = self.confirmed.load(SeqCst).max(self.model.log.start);
        let mut candidates = Vec::new();
        for model in [self.model.clone()].into_iter().chain(stages) {
            for end in confirmed.min(model.log.end)..=model.log.end {
                candidates.push(model.clone());
                candidates.last_mut().unwrap().truncate(end);
            }
        }
        self.settle_on(candidates);
        // What recovery keeps, it promises.
        self.confirmed.store(self.model.log.end, SeqCst);
    }

    pub fn reopen(&mut self) -> Recovery {
        loop {
            self.disk.state().crashed = false;
            self.disk.state().full = false;
            if self.random.u8(..3) > 0 {
                self.disk.cut_power();
            }
            if self.stormy && self.random.u8(..3) == 0 {
                self.arm_random_fault();
            }
            let options = self.options;
            if let Ok((store, recovery)) =
                Store::open(self.disk.folder(), Some(self.disk.history()), options)
                && !self.disk.state().crashed
            {
                self.store = Arc::new(store);
                return recovery;
            }
            assert!(self.disk.state().fault.is_none(), "recovery failed on a healthy disk");
        }
    }

    pub fn check(&mut self) {
        self.settle_on(vec![self.model.clone()]);
    }

    /// Checks that a killed node's files would pass an offline verification.
    pub fn inspect(&mut self) {
        let inspection = self
            .calmly(|world| Inspection::of(world.disk.folder(), |_| world.disk.history()).unwrap());
        assert_eq!(inspection.recovery.damaged, []);
        for segment in inspection.segments {
            assert!(segment.damaged.is_empty() && segment.unreadable.is_empty(), "{segment:?}");
        }
    }

    /// Runs without faults, and without counting towards the step at which one is armed.
    pub fn calmly<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let mut state = self.disk.state();
        let (fault, steps) = (state.fault.take(), state.steps.len());
        let (full, stormy) = (std::mem::take(&mut state.full), std::mem::take(&mut self.stormy));
        drop(state);
        let value = action(self);
        let mut state = self.disk.state();
        state.steps.truncate(steps);
        (state.fault, state.full, self.stormy) = (fault, full, stormy);
        value
    }

    /// The store must match one of these, which becomes the model.
    fn settle_on(&mut self, candidates: Vec<Model>) {
        let source = if self.random.bool() { Source::Fastest } else { Source::Files };
        let mut differences = Vec::new();
        for model in candidates {
            match self.calmly(|world| model.difference(&world.store, source)) {
                Some(difference) => differences.push(difference),
                None => return self.model = model,
            }
        }
        panic!("the journal matches no allowed state: {differences:#?}");
    }
}
