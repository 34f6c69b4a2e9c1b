//! Finds a few bytes where they are frequent, as CSV's delimiters are. `memchr` starts a new search for each match,
//! whereas this compares 64 bytes once and then takes the matches from a bitmap.

/// The indexes at which some text has one of `marks`, in ascending order.
pub struct Positions<'a, const N: usize> {
    marks: [u8; N],
    bytes: &'a [u8],
    /// The index of the byte that the lowest bit of `matches` stands for.
    start: usize,
    matches: u64,
}

impl<'a, const N: usize> Positions<'a, N> {
    /// Starts at the index `start` of `bytes`.
    pub fn new(marks: [u8; N], bytes: &'a [u8], start: usize) -> Self {
        Self { marks, bytes, start, matches: bitmap(marks, &bytes[start..]) }
    }
}

impl<const N: usize> Iterator for Positions<'_, N> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.matches == 0 {
            self.start += 64;
            self.matches = bitmap(self.marks, self.bytes.get(self.start..)?);
        }
        let position = self.start + self.matches.trailing_zeros() as usize;
        self.matches &= self.matches - 1;
        Some(position)
    }
}

/// Returns a bit for each of the first 64 `bytes`, which is set if that byte is one of `marks`.
#[inline(never)]
fn bitmap<const N: usize>(marks: [u8; N], bytes: &[u8]) -> u64 {
    /// Multiplying by this moves the lowest bit of each byte into the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let Some(chunk) = bytes.first_chunk::<64>() else {
        return bytes.iter().rfold(0, |bits, byte| bits << 1 | u64::from(marks.contains(byte)));
    };
    // Without branches, the compiler turns these comparisons into vector instructions.
    let mut flags = [0; 64];
    for (flag, byte) in flags.iter_mut().zip(chunk) {
        *flag = marks.iter().fold(0, |found, mark| found | u8::from(mark == byte));
    }
    let gather = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(GATHER) >> 56;
    flags.as_chunks().0.iter().rfold(0, |bits, word| bits << 8 | gather(word))
}

#[test]
fn the_positions_are_those_of_a_plain_search() {
    let text = "a,b\n,,é,".repeat(20) + &"x".repeat(150) + ",";
    let bytes = text.as_bytes();
    for start in 0..=bytes.len() {
        let expected = (start..bytes.len()).filter(|&index| b",\n".contains(&bytes[index]));
        assert!(Positions::new(*b",\n", bytes, start).eq(expected), "from {start}");
    }
}
