//! Splits a shell script into its simple commands. It expands nothing, and reads a script that is
//! not well formed as far as it can.

use std::iter::Peekable;
use std::str::Chars;

/// Substitutions nested deeper than this are read as plain text.
const MAX_DEPTH: usize = 16;

/// Calls `visit` with the words of each command. Comments and here-documents are not commands.
pub(super) fn for_each_command(script: &str, visit: &mut dyn FnMut(&[String])) {
    Lexer { rest: script.chars().peekable(), visit }.list(0);
}

struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    visit: &'a mut dyn FnMut(&[String]),
}

impl Lexer<'_> {
    /// Reads commands up to the end, or within a substitution up to its closing bracket.
    fn list(&mut self, depth: usize) {
        let (mut words, mut documents) = (Vec::new(), Vec::new());
        while let Some(&next) = self.rest.peek() {
            if !ends_word(next) && next != '#' {
                words.extend(Some(self.word(depth)).filter(|word| !word.is_empty()));
                continue;
            }
            self.rest.next();
            match next {
                ' ' | '\t' | '\r' => {}
                '#' => while self.rest.next_if(|next| *next != '\n').is_some() {},
                '<' | '>' => documents.extend(self.redirection(next, depth)),
                _ => {
                    (self.visit)(&std::mem::take(&mut words));
                    match next {
                        '\n' => documents.drain(..).for_each(|end| self.skip_document(&end)),
                        ')' if depth > 0 => return,
                        _ => {}
                    }
                }
            }
        }
        (self.visit)(&words);
    }

    /// Passes over a redirection. For a here-document, returns the line that will end it.
    fn redirection(&mut self, first: char, depth: usize) -> Option<String> {
        let mut operator = String::from(first);
        operator.extend(std::iter::from_fn(|| self.rest.next_if(|next| "<>&-".contains(*next))));
        while self.rest.next_if_eq(&' ').is_some() {}
        let target = self.word(depth);
        matches!(&*operator, "<<" | "<<-").then_some(target)
    }

    fn skip_document(&mut self, end: &str) {
        while self.rest.peek().is_some() {
            let line: String = self.rest.by_ref().take_while(|next| *next != '\n').collect();
            if line.trim() == end {
                return;
            }
        }
    }

    fn word(&mut self, depth: usize) -> String {
        let mut word = String::new();
        let mut is_quoted = false;
        while let Some(next) = self.rest.next_if(|next| is_quoted || !ends_word(*next)) {
            match next {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => word.extend(self.rest.by_ref().take_while(|c| *c != '\'')),
                '\\' => word.extend(self.rest.next().filter(|next| *next != '\n')),
                '$' if depth < MAX_DEPTH && self.rest.next_if_eq(&'(').is_some() => {
                    word.push('$');
                    self.list(depth + 1);
                }
                _ => word.push(next),
            }
        }
        word
    }
}

fn ends_word(next: char) -> bool {
    matches!(next, ' ' | '\t' | '\r' | '\n' | ';' | '&' | '|' | '(' | ')' | '`' | '<' | '>')
}
