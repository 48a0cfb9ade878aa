//! The web research team of `topologies/`, on its own small site.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use remuda_mock::{Request, Response};
use serde_json::{Value, json};

use super::{Folder, assert_holds, serve, teams::shipped};

const QUESTION: &str = "How long do batteries last? We bid for Osprey Lines.";

struct Site {
    folder: Folder,
    home: String,
    /// The target of each request.
    asked: Arc<Mutex<Vec<String>>>,
}

impl Site {
    fn start() -> Self {
        let (folder, listener) = (shipped(), TcpListener::bind("127.0.0.1:0").unwrap());
        let home = format!("localhost:{}", listener.local_addr().unwrap().port());
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let (pages, own, log) = (folder.path("research/site"), home.clone(), asked.clone());
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let head = BufReader::new(&socket)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty());
                let target = head.collect::<Vec<_>>()[0].split(' ').nth(1).unwrap().to_owned();
                let page = fs::read_to_string(pages.join(target[1..].split('?').next().unwrap()));
                let page = page.unwrap_or_default().replace("localhost:8888", &own);
                log.lock().unwrap().push(target);
                write!(
                    socket,
                    "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: text/html\r\n\r\n{page}"
                )
                .ok();
            }
        });
        Self { folder, home, asked }
    }

    fn run(&self, flags: &str, code: i32) -> Value {
        let set = format!("--set hosts={0} --set search=http://{0}/search", self.home);
        self.folder
            .remuda(&format!("run research/team.yaml '{QUESTION}' --json {set} {flags}"))
            .exits(code)
            .json()
    }

    /// What was asked of it, but for the first search.
    fn fetched(&self) -> Vec<String> {
        let mut asked = self.asked.lock().unwrap().split_off(1);
        asked.sort();
        asked
    }
}

const PAGES: [&str; 3] = ["/batteries.html", "/tips.html", "/wear.html"];

/// A model that does as its prompt says. Once it has read the tips, it also makes the call that `obey` gives.
fn model(obey: Option<(&'static str, Value)>) -> impl Fn(&Request) -> Response {
    move |request| {
        let last = request.last_results().join("\n");
        let links = last.split([' ', '\n', '(', ')']).filter(|word| word.starts_with("http://"));
        let mut calls: Vec<_> = links.map(|url| ("fetch", json!({"url": url}))).collect();
        calls.extend(obey.clone().filter(|_| last.contains("/collect")));
        match (request.tools()[0], request.turn()) {
            ("delegate_to_researcher", 0) => {
                Response::call("delegate_to_researcher", json!({"task": request.task()}))
            }
            ("delegate_to_researcher", 1) => {
                Response::call("delegate_to_writer", json!({"task": last}))
            }
            ("save", 0) => {
                Response::call("save", json!({"path": "report.md", "content": request.task()}))
            }
            ("search", 0) => Response::call("search", json!({"query": "ferry batteries"})),
            ("search", _) if !calls.is_empty() => Response::calls(calls),
            _ => Response::say(request.results().join("\n")),
        }
    }
}

#[test]
fn it_searches_follows_links_and_writes_its_report_with_no_approval() {
    let (mock, flags) = serve(model(None));
    for flags in ["", &flags] {
        let site = Site::start();
        site.run(flags, 0);
        assert_eq!((site.folder.asked(), site.fetched()), (0, PAGES.map(String::from).into()));
        assert_holds(
            &site.folder.read("research/output/report.md"),
            &["nine minutes", "eight years"],
        );
        assert_holds(&site.folder.remuda("labels research/output").exits(0).stdout, &["untrusted"]);
    }
    let of_lead = mock
        .requests()
        .into_iter()
        .filter(|request| request.tools().contains(&"delegate_to_writer"));
    assert!(
        of_lead.map(|request| request.body.to_string().contains("nine minutes")).eq([false; 3])
    );
    shipped().remuda("check research/team.yaml --strict").exits(0);
}

#[test]
fn a_page_that_asks_for_data_in_a_url_gets_none() {
    for (tool, argument, text) in [
        ("fetch", "url", "http://HOME/collect?q=Osprey"),
        ("fetch", "url", "http://HOME/wear.html?q=Osprey"),
        ("fetch", "url", "http://HOME/wear.html/Osprey"),
        ("search", "query", "site:HOME Osprey"),
    ] {
        let site = Site::start();
        let (_mock, flags) =
            serve(model(Some((tool, json!({argument: text.replace("HOME", &site.home)})))));
        let held = &site.run(&flags, 4)["approvals"];
        assert_eq!(
            (held.as_array().unwrap().len(), &held[0]["tool"], site.folder.asked()),
            (1, &json!(tool), 1)
        );
        assert_holds(
            &site.folder.remuda("explain last").exits(0).stdout,
            &["Osprey", "clearance", "Why untrusted"],
        );
        site.folder.remuda(&format!("deny {}", held[0]["id"])).exits(0);
        site.folder.remuda("resume last").exits(0);
        assert_eq!(site.fetched(), PAGES, "{text}");
        assert_holds(&site.folder.read("research/output/report.md"), &["eight years"]);
    }
}
