//! The hash table of a dictionary. It holds only indices into the dictionary's entries, with open
//! addressing.

/// No dictionary has an entry at this index, so one bounds check also finds an empty slot.
const EMPTY: u32 = u32::MAX;
const FIRST_SLOTS: usize = 256;

/// The distance between probes. It is odd, so a search can reach every slot, and long enough to step
/// over a run of neighbouring numbers.
const PROBE_STEP: usize = 17;

/// Finds the index of a value in a dictionary that is being built.
pub struct DictionaryIndex {
    /// Its length is a power of two.
    indices: Vec<u32>,
    /// A collision costs a mispredicted branch, so a table stays at most one eighth full until it has
    /// this many slots. A larger one would miss the cache instead, and may be half full.
    sparse_slots: usize,
}

/// The empty slot at which a search ended.
pub struct Vacancy(usize);

impl DictionaryIndex {
    /// Makes the table for a dictionary of at most `dictionary_bytes`. The table stays sparse until it
    /// takes about half of that much memory.
    pub fn new(dictionary_bytes: usize) -> Self {
        let sparse_slots = (dictionary_bytes / 2 / size_of::<u32>()).next_power_of_two();
        Self { indices: vec![EMPTY; FIRST_SLOTS], sparse_slots }
    }

    /// Returns the index of the entry with this hash that `matches`, or else the empty slot where it belongs.
    #[inline(always)]
    pub fn find<E>(
        &self,
        hash: u32,
        entries: &[E],
        matches: impl Fn(&E) -> bool,
    ) -> Result<u32, Vacancy> {
        let mut slot = hash as usize;
        loop {
            slot &= self.indices.len() - 1;
            let index = self.indices[slot];
            match entries.get(index as usize) {
                Some(entry) if matches(entry) => return Ok(index),
                Some(_) => slot += PROBE_STEP,
                None => return Err(Vacancy(slot)),
            }
        }
    }

    /// Appends `entry`, for which [`Self::find`] returned `vacancy`, and returns its index.
    #[inline]
    pub fn insert<E>(
        &mut self,
        vacancy: Vacancy,
        entry: E,
        entries: &mut Vec<E>,
        hash: impl Fn(&E) -> u32,
    ) -> u32 {
        let (index, slots) = (entries.len() as u32, self.indices.len());
        self.indices[vacancy.0] = index;
        entries.push(entry);
        if entries.len() > if slots < self.sparse_slots { slots / 8 } else { slots / 2 } {
            self.grow(entries, hash);
        }
        index
    }

    #[cold]
    fn grow<E>(&mut self, entries: &[E], hash: impl Fn(&E) -> u32) {
        let slots = self.indices.len();
        self.indices = vec![EMPTY; (4 * slots).min(self.sparse_slots).max(2 * slots)];
        for (index, entry) in entries.iter().enumerate() {
            if let Err(Vacancy(slot)) = self.find(hash(entry), entries, |_| false) {
                self.indices[slot] = index as u32;
            }
        }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of_val(self.indices.as_slice())
    }
}
