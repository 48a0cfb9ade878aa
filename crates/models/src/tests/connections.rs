//! How connections are framed, kept and given up, against servers that write exact bytes.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};

use super::*;
use crate::FailureKind;

const REPLY: &str = r#"{"choices":[{"message":{"content":"hi"}}]}"#;

/// The length of the next request's body, if another request comes.
async fn read_head(socket: &mut BufReader<TcpStream>) -> Option<u64> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        socket.read_line(&mut head).await.ok().filter(|&bytes| bytes > 0)?;
    }
    head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())
}

async fn skip(socket: &mut BufReader<TcpStream>, bytes: u64) {
    tokio::io::copy(&mut socket.take(bytes), &mut tokio::io::sink()).await.unwrap();
}

/// A task on a server that gives each connection to `serve`, and the count of those connections.
async fn on<F>(
    serve: impl Fn(BufReader<TcpStream>) -> F + Send + 'static,
) -> (Task, Arc<AtomicUsize>)
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let task = Task::of(&spec(format!("http://{}", listener.local_addr().unwrap())));
    let opened = Arc::new(AtomicUsize::new(0));
    let count = opened.clone();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            count.fetch_add(1, SeqCst);
            socket.set_nodelay(true).unwrap();
            tokio::spawn(serve(BufReader::new(socket)));
        }
    });
    (task, opened)
}

/// Answers each request with `answer`, in writes of `piece` bytes.
async fn answering(answer: String, piece: usize, closes: bool) -> (Task, Arc<AtomicUsize>) {
    on(move |mut socket| {
        let answer = answer.clone();
        async move {
            while let Some(length) = read_head(&mut socket).await {
                skip(&mut socket, length).await;
                for piece in answer.as_bytes().chunks(piece) {
                    _ = socket.write_all(piece).await;
                    tokio::task::yield_now().await;
                }
                if closes {
                    break;
                }
            }
        }
    })
    .await
}

fn sized(head: &str) -> String {
    format!("{head}\r\ncontent-length: {}\r\n\r\n{REPLY}", REPLY.len())
}

#[tokio::test]
async fn every_framing_is_read_and_a_connection_is_kept_only_if_it_may_be() {
    let (start, end) = REPLY.split_at(10);
    let chunks = format!("A;x=1\r\n{start}\r\n{:x}\r\n{end}\r\n0\r\nlate: 1\r\n\r\n", end.len());
    let both = "HTTP/1.1 200 OK\r\ncontent-length: 1\r\ntransfer-encoding: chunked";
    for (answer, closes, connections) in [
        (sized("HTTP/1.1 200 OK"), false, 1),
        (sized("HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK"), false, 1),
        (format!("HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n{chunks}"), false, 1),
        (sized("HTTP/1.1 200 OK\r\nConnection: close"), false, 3),
        (sized("HTTP/1.1 200 OK\r\nConnection: upgrade, Close"), false, 3),
        (sized("HTTP/1.0 200 OK"), false, 3),
        (sized("HTTP/1.0 200 OK\r\nConnection: Keep-Alive"), false, 1),
        (sized(&format!("HTTP/1.1 200 OK\r\nContent-Length: {0}, {0}", REPLY.len())), false, 1),
        (format!("{both}\r\n\r\n{chunks}"), false, 3),
        (format!("HTTP/1.1 200 OK\r\n\r\n{REPLY}"), true, 3),
    ] {
        for piece in [1, 7, usize::MAX] {
            let (mut task, opened) = answering(answer.clone(), piece, closes).await;
            for _ in 0..3 {
                assert_eq!(task.attempt().await.unwrap().reply.text, "hi", "{answer}");
            }
            assert_eq!(opened.load(SeqCst), connections, "{answer} in pieces of {piece}");
        }
    }
}

#[tokio::test]
async fn bytes_after_an_answer_are_never_taken_for_the_next() {
    let stray = sized("HTTP/1.1 200 OK").replace("hi", "no");
    let (mut task, opened) = answering(sized("HTTP/1.1 200 OK") + &stray, usize::MAX, false).await;
    for _ in 0..2 {
        assert_eq!(task.attempt().await.unwrap().reply.text, "hi");
    }
    assert_eq!(opened.load(SeqCst), 2);
}

#[tokio::test]
async fn a_connection_that_the_server_closed_while_idle_costs_no_attempt() {
    let (closed, mut closings) = mpsc::channel(1);
    let (mut task, _) = on(move |mut socket| {
        let closed = closed.clone();
        async move {
            let length = read_head(&mut socket).await.unwrap();
            skip(&mut socket, length).await;
            socket.write_all(sized("HTTP/1.1 200 OK").as_bytes()).await.unwrap();
            tokio::task::yield_now().await;
            drop(socket);
            tokio::task::yield_now().await;
            closed.send(()).await.unwrap();
        }
    })
    .await;
    for _ in 0..3 {
        assert_eq!(task.attempt().await.unwrap().reply.text, "hi");
        closings.recv().await;
    }
}

#[tokio::test]
async fn an_answer_may_come_before_the_request_has_been_read() {
    let long = "x".repeat(16 << 20);
    let (mut refused, _) = on(|mut socket| async move {
        read_head(&mut socket).await;
        socket.write_all(sized("HTTP/1.1 413 Too Large").as_bytes()).await.unwrap();
        std::future::pending().await
    })
    .await;
    refused.conversation.push_user(&long);
    assert_eq!(refused.attempt().await.unwrap_err().kind, FailureKind::Status(413));

    let (mut eager, _) = on(|mut socket| async move {
        let length = read_head(&mut socket).await.unwrap();
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        skip(&mut socket, length).await;
        socket.write_all(REPLY.as_bytes()).await.unwrap();
    })
    .await;
    eager.conversation.push_user(&long);
    assert_eq!(eager.attempt().await.unwrap().reply.text, "hi");
}

#[tokio::test]
async fn a_broken_or_endless_answer_fails_at_once() {
    let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n";
    for (answer, cause) in [
        (String::new(), "no answer: the connection was closed"),
        ("SSH-2.0\r\n\r\n".into(), "no answer"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{".into(), "broke off"),
        (format!("{chunked}1\r\n{{\r\nzz\r\n"), "broke off"),
        (format!("{chunked}1\r\n{{\r\n\r\n\r\n"), "a chunk has no size"),
        (format!("{chunked}{}\r\n", "f".repeat(17)), "a chunk has no size"),
        (format!("{chunked}1\r\n{{}}\r\n"), "longer than its size"),
        (format!("{chunked}0\r\n{}", "late: 1\r\n".repeat(40_000)), "too large"),
        (sized("HTTP/1.1 200 OK\r\ncontent-length: 1"), "not one number"),
        ("HTTP/1.1 200 OK\r\ncontent-length: +2\r\n\r\n{}".into(), "not one number"),
        ("HTTP/1.1 204 No Content\r\n\r\n".into(), "the answer is empty"),
        (format!("HTTP/1.1 200 OK\r\nlong: {}", "x".repeat(1 << 20)), "too large"),
        ("HTTP/1.1 102 Processing\r\n\r\n".repeat(20_000), "too large"),
    ] {
        let failure = answering(answer, usize::MAX, true).await.0.attempt().await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Broken);
        assert!(failure.message.contains(cause), "{failure}");
    }
}
