//! Events as rows of JSON Lines.

use std::{
    io::Write,
    sync::{Arc, mpsc},
    thread,
};

use remuda_types::{CallResult, Event, EventKind, RunId, Text};
use rusqlite::{Connection, OptionalExtension, params};

use super::{
    conversations,
    file::{Fault, File},
};

/// A row ends with the event that takes it past this size, so that reading a few events stays cheap.
const ROW_BYTES: usize = 128 << 10;
const LONG_BYTES: usize = 512;
/// A scan hands over at least this many events at once, and is at most this many handfuls ahead.
const HANDFUL: usize = 256;
const AHEAD: usize = 4;

pub(super) fn no_run(run: &str) -> Fault {
    Fault::Refused(format!("there is no run {}", run.escape_debug()))
}

pub(super) fn insert(
    connection: &Connection,
    key: i64,
    events: &[Arc<Event>],
    lines: &mut Vec<u8>,
) -> Result<(), Fault> {
    let mut insert = connection.prepare_cached(
        "INSERT INTO events (run, first, checksum, lines) VALUES (?, ?, ?, CAST(? AS TEXT))",
    )?;
    let mut events = events.iter().peekable();
    while let Some(first) = events.peek().map(|event| event.seq) {
        lines.clear();
        while let Some(event) = events.next_if(|_| lines.len() < ROW_BYTES) {
            if let Some((conversation, bare)) = conversations::take_out(connection, key, event)? {
                write!(lines, "{conversation} ")?;
                serde_json::to_writer(&mut *lines, &bare)?;
            } else {
                write(event, lines)?;
            }
            lines.push(b'\n');
        }
        insert.execute(params![key, first, crc32fast::hash(lines), &lines[..]])?;
    }
    Ok(())
}

/// Appends an event as JSON. Results are most of a journal, and serde_json escapes a byte at a time.
fn write(event: &Event, lines: &mut Vec<u8>) -> serde_json::Result<()> {
    const KEY: &[u8] = br#""content":"#;
    let (call, result) = match &event.kind {
        EventKind::CallFinished { call, result } if result.content.len() > LONG_BYTES => {
            (*call, result)
        }
        _ => return serde_json::to_writer(lines, event),
    };
    let empty = CallResult { content: Text::default(), ..result.clone() };
    let line = serde_json::to_vec(&Event {
        kind: EventKind::CallFinished { call, result: empty },
        ..*event
    })?;
    let Some(at) = memchr::memmem::find(&line, KEY).map(|at| at + KEY.len()) else {
        return serde_json::to_writer(lines, event);
    };
    lines.extend(&line[..at]);
    json_escape_simd::escape_into(&*result.content, lines);
    lines.extend(&line[at + br#""""#.len()..]);
    Ok(())
}

/// Gives `visit` the events from number `from` on, until it returns false. Says whether there is such
/// a run.
fn walk(
    connection: &Connection,
    run: &RunId,
    from: u64,
    mut visit: impl FnMut(Event) -> bool,
) -> Result<bool, Fault> {
    // One view of both tables, while others go on writing.
    let _view = connection.unchecked_transaction()?;
    let mut find = connection.prepare_cached("SELECT key, events FROM runs WHERE id = ?")?;
    let found = find.query_row([&*run.0], |row| <(i64, u64)>::try_from(row)).optional()?;
    let Some((key, count)) = found else { return Ok(false) };
    let damaged =
        |seq: u64, how: &str| Fault::Damaged(format!("event {seq} of the run {run} {how}"));
    let mut select = connection.prepare_cached(
        "SELECT first, checksum, lines FROM events WHERE run = ?1
         AND first >= (SELECT coalesce(max(first), 0) FROM events WHERE run = ?1 AND first <= ?2)
         ORDER BY first",
    )?;
    let (mut rows, mut next) = (select.query(params![key, from.min(count)])?, None);
    while let Some(row) = rows.next()? {
        let first: u64 = row.get(0)?;
        let seq = next.get_or_insert(first.min(from));
        let lines = row.get_ref(2)?.as_bytes().ok().and_then(|bytes| str::from_utf8(bytes).ok());
        let checksum: u32 = row.get(1)?;
        let lines = lines.filter(|lines| crc32fast::hash(lines.as_bytes()) == checksum);
        for line in lines.ok_or_else(|| damaged(first, "or one soon after it has changed"))?.lines()
        {
            if *seq >= from {
                let json = line.trim_start_matches(|c: char| c.is_ascii_digit());
                let mut event: Event = serde_json::from_str(json)
                    .map_err(|error| damaged(*seq, &format!("cannot be read ({error})")))?;
                if event.seq != *seq {
                    return Err(damaged(*seq, "is missing"));
                }
                if let Ok(conversation) = line[..line.len() - json.len()].parse()
                    && !conversations::put_back(connection, conversation, &mut event)?
                {
                    return Err(damaged(*seq, "has lost its conversation"));
                }
                if !visit(event) {
                    return Ok(true);
                }
            }
            *seq += 1;
        }
    }
    match next.unwrap_or(0) {
        end if end == count => Ok(true),
        end => Err(damaged(end.min(count), "is missing")),
    }
}

pub(super) fn page(
    connection: &Connection,
    run: &RunId,
    from: u64,
    count: usize,
) -> Result<Vec<Arc<Event>>, Fault> {
    let mut page = Vec::new();
    if count > 0 {
        walk(connection, run, from, |event| {
            page.push(Arc::new(event));
            page.len() < count
        })?;
    }
    Ok(page)
}

/// Reads and parses on a second thread, with a connection of its own, while this one visits.
pub(super) fn scan(file: &File, run: &RunId, visit: &mut dyn FnMut(Event)) -> Result<(), Fault> {
    let (sender, handfuls) = mpsc::sync_channel(AHEAD);
    let read = move || {
        let fresh = || Vec::with_capacity(HANDFUL);
        let mut handful = fresh();
        let found = file.reader().and_then(|connection| {
            walk(&connection, run, 0, |event| {
                handful.push(event);
                handful.len() < HANDFUL
                    || sender.send(Ok(std::mem::replace(&mut handful, fresh()))).is_ok()
            })
        });
        let _ = sender.send(found.and_then(|found| found.then_some(handful).ok_or(no_run(&run.0))));
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, read)?;
        for handful in handfuls {
            handful?.into_iter().for_each(&mut *visit);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use remuda_types::{CallStatus, Image, Label};

    use super::*;

    #[test]
    fn a_long_result_is_written_as_serde_writes_it() {
        let content: String = ('\0'..'\u{300}').chain(r#""content":"" 密"#.chars()).collect();
        let image = Image { media_type: r#""content":"#.into(), data: "AA==".into() };
        let result = CallResult::new(CallStatus::Ok, content, Label::UNKNOWN);
        let result = CallResult { images: vec![image].into(), suspect: true, ..result };
        let kind = EventKind::CallFinished { call: 3, result };
        let (event, mut lines) =
            (Event { seq: 1, at: Default::default(), origin: None, kind }, Vec::new());
        write(&event, &mut lines).unwrap();
        assert_eq!(String::from_utf8(lines).unwrap(), serde_json::to_string(&event).unwrap());
    }
}
