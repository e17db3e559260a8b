//! Reading words, punctuation and numbers from the text of one statement.

/// What is left of a statement. Space between tokens is skipped, and letter case does not matter.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(&'a str);

pub(super) type Parsed<T> = Result<T, String>;

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim())
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.0.split_at(len);
        self.0 = rest.trim_start();
        taken
    }

    /// Runs `read`, and goes back to where it began unless it finds something.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// Takes `token` if it comes next. A token that ends like a word must be a whole one.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.0.split_at_checked(token.len()).is_some_and(|(head, rest)| {
            head.eq_ignore_ascii_case(token)
                && !(token.ends_with(is_word_char) && rest.starts_with(is_word_char))
        });
        if found {
            self.take(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.expected(&format!("`{token}`")) }
    }

    pub fn expected<T>(self, what: &str) -> Parsed<T> {
        let found: String = self.0.chars().take(40).flat_map(char::escape_debug).collect();
        Err(if found.is_empty() {
            format!("expected {what}")
        } else {
            format!("expected {what} at `{found}`")
        })
    }

    /// Takes the longest of the operators' symbols that comes next.
    pub fn operator<T: Copy>(&mut self, all: &[T], symbol: fn(T) -> &'static str) -> Option<T> {
        let matching = all.iter().copied().filter(|&op| { *self }.eat(symbol(op)));
        matching.max_by_key(|&op| symbol(op).len()).inspect(|&op| _ = self.eat(symbol(op)))
    }

    pub fn word(&mut self) -> Option<&'a str> {
        let len = self.0.find(|c| !is_word_char(c)).unwrap_or(self.0.len());
        (len > 0).then(|| self.take(len))
    }

    pub fn label(&mut self) -> Option<&'a str> {
        self.attempt(|ahead| ahead.word().filter(|_| ahead.eat(":")))
    }

    /// Takes a word such as `r10` or `bswap16`, and gives the number after `prefix`.
    pub fn numbered(&mut self, prefix: &str) -> Option<u8> {
        self.attempt(|ahead| {
            let (head, digits) = ahead.word()?.split_at_checked(prefix.len())?;
            head.eq_ignore_ascii_case(prefix).then(|| digits.parse().ok())?
        })
    }

    /// Takes a decimal or hexadecimal number without a sign.
    pub fn literal(&mut self) -> Option<u64> {
        self.attempt(|ahead| {
            let word = ahead.word()?;
            match word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")) {
                Some(hex) => u64::from_str_radix(hex, 16).ok(),
                None => word.parse().ok(),
            }
        })
    }

    /// Takes `{TEXT}`, and gives the text.
    pub fn braced(&mut self) -> Option<&'a str> {
        let len = self.0.strip_prefix('{')?.find('}')?;
        Some(self.take(len + 2)[1..=len].trim())
    }

    /// Takes the `(b7)` that stands before an instruction in the kernel's log.
    pub fn opcode(&mut self) -> Option<u8> {
        self.attempt(|ahead| {
            let digits = ahead.eat("(").then(|| ahead.word())??;
            u8::from_str_radix(digits, 16).ok().filter(|_| ahead.eat(")"))
        })
    }

    /// Whether the statement ends with the `ll` of a 64-bit immediate.
    pub fn ends_with_ll(self) -> bool {
        self.0.rsplit_once(char::is_whitespace).is_some_and(|(_, last)| last.eq_ignore_ascii_case("ll"))
    }
}
