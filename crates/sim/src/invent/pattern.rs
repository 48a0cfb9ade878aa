//! Text that matches a regular expression.

use fastrand::Rng;
use regex_syntax::hir::{Class, Hir, HirKind};

/// No more parts of a pattern are visited, however often it repeats them.
const MOST_STEPS: u32 = 20_000;

/// Text that is likely to match `pattern`, with open repetitions of up to `reach` more than they need.
pub(crate) fn matching(pattern: &str, reach: u32, dice: &mut Rng) -> Option<String> {
    let mut text = String::new();
    write(&regex_syntax::parse(pattern).ok()?, reach, dice, &mut text, &mut { MOST_STEPS })?;
    Some(text)
}

fn write(hir: &Hir, reach: u32, dice: &mut Rng, text: &mut String, steps: &mut u32) -> Option<()> {
    *steps = steps.checked_sub(1)?;
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => {}
        HirKind::Literal(literal) => text.push_str(str::from_utf8(&literal.0).ok()?),
        HirKind::Class(class) => text.push(member(class, dice)?),
        HirKind::Capture(group) => write(&group.sub, reach, dice, text, steps)?,
        HirKind::Alternation(all) => write(dice.choice(all)?, reach, dice, text, steps)?,
        HirKind::Concat(all) => {
            all.iter().try_for_each(|part| write(part, reach, dice, text, steps))?
        }
        HirKind::Repetition(again) => {
            let most = again.max.unwrap_or(u32::MAX).min(again.min.saturating_add(reach));
            (0..dice.u32(again.min..=most.max(again.min)))
                .try_for_each(|_| write(&again.sub, reach, dice, text, steps))?;
        }
    }
    Some(())
}

/// The plainest kind of character that a class has, since dialects differ on all that is not ASCII.
fn member(class: &Class, dice: &mut Rng) -> Option<char> {
    let class = match class {
        Class::Unicode(class) => class,
        Class::Bytes(bytes) => &bytes.to_unicode_class()?,
    };
    let ascii: Vec<_> =
        class.iter().flat_map(|range| range.start().max(' ')..=range.end().min('~')).collect();
    let plain: Vec<_> = ascii.iter().copied().filter(char::is_ascii_alphanumeric).collect();
    dice.choice(plain)
        .or_else(|| dice.choice(ascii))
        .or(class.iter().next().map(|range| range.start()))
}
