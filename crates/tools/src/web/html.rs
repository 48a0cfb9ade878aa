//! HTML as Markdown, with links that can be followed.
//!
//! A few kilobytes can parse into millions of nodes, or into text that is indented without end. So the
//! page is parsed a piece at a time and weighed, and converted only if it stays in proportion.

use std::{
    rc::Rc,
    sync::{Arc, Weak},
};

use htmd::{
    Element, HtmlToMarkdown,
    element_handler::{HandlerResult, Handlers},
    options::{BulletListMarker, Options},
};
use html5ever::{ParseOpts, parse_document, tendril::TendrilSink, tree_builder::TreeBuilderOpts};
use markup5ever_rcdom::{Handle, NodeData, RcDom};
use url::Url;

use crate::Output;

const PIECE_BYTES: usize = 16 << 10;
const MAX_DEPTH: usize = 256;
const UNSEEN: [&str; 9] =
    ["script", "style", "template", "svg", "iframe", "object", "noframes", "noembed", "select"];

pub(super) async fn readable(html: String, url: Url) -> Result<String, Output> {
    let waiter = Arc::new(());
    let wanted = Arc::downgrade(&waiter);
    let text = tokio::task::spawn_blocking(move || convert(&html, url, &wanted)).await;
    text.ok().flatten().ok_or_else(|| {
        Output::error(format!("The page cannot be read: it nests more than {MAX_DEPTH} deep, or is far larger than its HTML."))
    })
}

fn convert(html: &str, url: Url, wanted: &Weak<()>) -> Option<String> {
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..Default::default() };
    let dom = RcDom::default();
    let document = dom.document.clone();
    let mut parser =
        parse_document(dom, ParseOpts { tree_builder, ..Default::default() }).from_utf8();
    let allowance = html.len().saturating_mul(16).saturating_add(4 << 20);
    let mut left = allowance;
    for piece in html.as_bytes().chunks(PIECE_BYTES) {
        parser.process(piece.into());
        wanted.upgrade()?;
        left = weigh(&document, allowance)?;
    }
    // Dropping it would empty the tree.
    let _dom = parser.finish();
    resolve_links(&document, url, left)?;

    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        ..Default::default()
    };
    let rewritten = ["a", "img", "table", "caption", "thead", "tbody", "tfoot", "tr", "td", "th"];
    let converter = HtmlToMarkdown::builder().options(options).skip_tags(UNSEEN.into());
    converter.add_handler(rewritten.into(), rewrite).build().convert(&document).ok()
}

/// Where a model needs other than strict Markdown. It copies a URL as it sees it, so none is escaped.
/// Tables lay out whole pages as often as they hold data, so a row is just its cells on a line.
fn rewrite(handlers: &dyn Handlers, element: &Element<'_>) -> Option<HandlerResult> {
    let within = handlers.walk_children_content(element.node, element.context);
    let (text, attributes) = (within.trim(), element.node.attrs());
    let written = match (element.tag, attributes.get("href")) {
        ("a", Some(url)) if !text.is_empty() => format!("[{text}]({url})"),
        ("a", _) => within,
        ("img", _) => attributes.get("alt")?.into(),
        ("td" | "th", _) => format!(" | {text}"),
        ("tr", _) => format!("{text} |\n"),
        ("table", _) => format!("\n\n{text}\n\n"),
        _ => format!("\n{text}\n"),
    };
    Some(written.into())
}

/// What is left of `allowance` after about as many bytes as the tree and its text take.
fn weigh(document: &Handle, mut allowance: usize) -> Option<usize> {
    let mut nodes = vec![(document.clone(), 0, 0)];
    while let Some((node, depth, mut indent)) = nodes.pop() {
        let mut weight = 24 + indent;
        match &node.data {
            NodeData::Text { contents } if indent > 0 => {
                weight += indent * contents.borrow().matches('\n').count();
            }
            NodeData::Element { name, attrs, template_contents, .. } => {
                weight +=
                    attrs.borrow().iter().map(|attribute| 8 + attribute.value.len()).sum::<usize>();
                indent += if matches!(&*name.local, "li" | "blockquote" | "dd") { 4 } else { 0 };
                nodes
                    .extend(template_contents.borrow().clone().map(|inner| (inner, depth, indent)));
            }
            _ => {}
        }
        allowance = allowance.checked_sub(weight).filter(|_| depth <= MAX_DEPTH)?;
        nodes.extend(node.children.borrow().iter().map(|child| (child.clone(), depth + 1, indent)));
    }
    Some(allowance)
}

/// Makes each link absolute. One that leads to no other page is left out.
fn resolve_links(document: &Handle, mut base: Url, mut allowance: usize) -> Option<()> {
    let mut nodes = vec![Rc::clone(document)];
    while let Some(node) = nodes.pop() {
        nodes.extend(node.children.borrow().iter().rev().cloned());
        let NodeData::Element { name, attrs, .. } = &node.data else { continue };
        let mut attributes = attrs.borrow_mut();
        let Some(at) = attributes.iter().position(|one| &*one.name.local == "href") else {
            continue;
        };
        let mut link = attributes.swap_remove(at);
        let target = base.join(&link.value).ok().filter(|_| !link.value.starts_with('#'));
        let Some(target) = target.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"))
        else {
            continue;
        };
        allowance = allowance.checked_sub(target.as_str().len())?;
        link.value = target.as_str().into();
        attributes.push(link);
        if &*name.local == "base" {
            base = target;
        }
    }
    Some(())
}
