//! Error messages name options by their CLI flags. This module rewrites those names for hosts that have no command
//! line.

/// The flags that messages name.
const FLAGS: &str = "accept-changed-options accept-outside-changes add-constraint allow-empty cast cluster-by dynamic-partitions \
    envelope evolve full full-refresh ignore-absent ignore-null mode no-retention-check on-tie overwrite-schema partition-by reader \
    replace-where schema select sequence-by set snapshot source-format source-option time-zone undo-forget";

/// How a host spells the options that messages name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OptionNames {
    /// The fields of a request, such as `full_refresh`.
    Request,
    /// The options of Spark's readers and writers, such as `fullRefresh`.
    Spark,
    /// Like `Request`, except for these pairs of a flag and its spelling. A flag may include its value, as in
    /// `mode append`.
    Renamed(&'static [(&'static str, &'static str)]),
}

impl OptionNames {
    /// Replaces each known `--flag` in `message` with the host's name for it. Text in backticks or single quotes is
    /// left alone, since it is the user's own text or a whole command.
    pub fn respell(self, message: &str) -> String {
        let (mut respelled, mut rest) = (String::new(), message);
        while let Some(first) = rest.chars().next() {
            let starts_word = respelled.chars().next_back().is_none_or(char::is_whitespace);
            let flag = rest.strip_prefix("--").filter(|_| starts_word).and_then(|after| {
                let end = after.find(|own: char| !own.is_ascii_lowercase() && own != '-');
                FLAGS.split_whitespace().find(|flag| *flag == &after[..end.unwrap_or(after.len())])
            });
            if let Some(flag) = flag {
                let (name, length) = self
                    .with_value(&rest["--".len()..])
                    .unwrap_or_else(|| (self.name(flag), flag.len()));
                respelled += &format!("`{name}`");
                rest = &rest["--".len() + length..];
                continue;
            }
            let is_quote = first == '`' || (first == '\'' && starts_word);
            let quoted = is_quote.then(|| rest[1..].find(first)).flatten();
            let (kept, later) = rest.split_at(quoted.map_or(first.len_utf8(), |inner| inner + 2));
            (respelled, rest) = (respelled + kept, later);
        }
        respelled
    }

    /// If `text` starts with a flag and value that are renamed together, returns their spelling and their length in
    /// `text`.
    fn with_value(self, text: &str) -> Option<(String, usize)> {
        let Self::Renamed(names) = self else { return None };
        let (own, name) =
            names.iter().find(|(own, _)| own.contains(' ') && text.starts_with(own))?;
        Some((name.to_string(), own.len()))
    }

    fn name(self, flag: &str) -> String {
        match (self, flag) {
            (Self::Renamed(names), _) => {
                let renamed = names.iter().find(|(own, _)| *own == flag);
                renamed.map_or_else(|| Self::Request.name(flag), |(_, name)| name.to_string())
            }
            (Self::Request, "add-constraint") => "add_constraints".into(),
            (Self::Request, "source-option") => "source_options".into(),
            (Self::Request, _) => flag.replace('-', "_"),
            (Self::Spark, "time-zone") => "spark.sql.session.timeZone".into(),
            (Self::Spark, _) => {
                let mut words = flag.split('-');
                let first = words.next().unwrap_or_default().to_owned();
                words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_takes_the_hosts_spelling() {
        let message = "it's gone. Pass --full-refresh, or --on-tie last (not --full-stop)";
        assert_eq!(
            OptionNames::Request.respell(message),
            "it's gone. Pass `full_refresh`, or `on_tie` last (not --full-stop)"
        );
        assert_eq!(
            OptionNames::Spark.respell(message),
            "it's gone. Pass `fullRefresh`, or `onTie` last (not --full-stop)"
        );
    }

    #[test]
    fn a_flag_and_its_value_can_take_one_spelling() {
        let names = OptionNames::Renamed(&[("mode append", "append=True"), ("evolve", "grow")]);
        assert_eq!(
            names.respell("Pass --mode append, --mode other or --evolve"),
            "Pass `append=True`, `mode` other or `grow`"
        );
    }

    #[test]
    fn the_users_text_stays_as_it_is() {
        let message = "the key 'é --evolve' in `a --cast` of /t/--set. Run `weir alter --set`";
        assert_eq!(OptionNames::Request.respell(message), message);
    }
}
