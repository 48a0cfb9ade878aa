//! A run's spans as the tree that is drawn, and the path through it that set its length.

use std::{cmp::Reverse, collections::HashMap, time::Duration};

use remuda_telemetry::{Ending, NoteKind, Span, Subject};
use remuda_types::EdgeKind;

pub(super) struct Node {
    pub(super) span: Span,
    /// In the order in which they began.
    pub(super) children: Vec<usize>,
    /// When the last work beneath it ended. A notified task can outlast its sender.
    pub(super) reach: Duration,
    /// How many spans it is, with all beneath it.
    pub(super) size: usize,
    pub(super) is_critical: bool,
    /// Whether it or anything beneath it went wrong, or needed a person.
    pub(super) has_trouble: bool,
}

pub(super) struct Tree {
    pub(super) nodes: Vec<Node>,
    pub(super) roots: Vec<usize>,
}

impl Node {
    fn is_notified(&self) -> bool {
        matches!(&self.span.subject, Subject::Task(facts) if facts.edge.is_some_and(|edge| edge.kind == EdgeKind::Notify))
    }

    fn is_troubled(&self) -> bool {
        self.span.ending != Ending::Completed
            || self
                .span
                .notes
                .iter()
                .any(|note| !matches!(note.kind, NoteKind::Told | NoteKind::Compacted))
    }
}

impl Tree {
    /// Each session is a root, and its span comes after all others of that session.
    pub(super) fn new(spans: Vec<Span>) -> Self {
        let node = |span: Span| Node {
            reach: span.end,
            span,
            children: Vec::new(),
            size: 1,
            is_critical: false,
            has_trouble: false,
        };
        let mut tree = Self { nodes: spans.into_iter().map(node).collect(), roots: Vec::new() };
        let mut first = 0;
        for at in 0..tree.nodes.len() {
            let span = &tree.nodes[at].span;
            if span.origin.is_none() && span.link.is_none() {
                tree.join(first, at);
                tree.roots.push(at);
                first = at + 1;
            }
        }
        tree.measure();
        tree
    }

    /// Hangs each span of one session beneath its cause. The call that sent a task is drawn as that task.
    fn join(&mut self, first: usize, root: usize) {
        let places: HashMap<u64, usize> =
            (first..=root).map(|at| (self.nodes[at].span.context.span, at)).collect();
        let is_input = |at: &usize| self.nodes[*at].span.origin.is_none();
        let inputs: HashMap<u128, usize> = (first..root)
            .filter(is_input)
            .map(|at| (self.nodes[at].span.context.trace, at))
            .collect();
        let parent = |nodes: &[Node], at: usize| {
            let span = &nodes[at].span;
            let input = span.origin.and_then(|_| inputs.get(&span.context.trace));
            span.parent
                .and_then(|parent| places.get(&parent))
                .or(input)
                .map_or(root, |above| *above)
        };
        let mut is_hidden = vec![false; root - first];
        let mut links = Vec::with_capacity(root - first);
        for at in first..root {
            let mut above = parent(&self.nodes, at);
            if matches!(self.nodes[above].span.subject, Subject::Call(_)) {
                is_hidden[above - first] = true;
                above = parent(&self.nodes, above);
            }
            links.push((self.nodes[at].span.start, at, above));
        }
        links.sort_unstable();
        for (_, at, above) in links.into_iter().filter(|(_, at, _)| !is_hidden[at - first]) {
            self.nodes[above].children.push(at);
        }
    }

    /// All that is beneath the roots, each before its children. No recursion, since a chain can be long.
    pub(super) fn descend(&self) -> Vec<usize> {
        let mut order = self.roots.clone();
        let mut next = 0;
        while let Some(&at) = order.get(next) {
            order.extend(&self.nodes[at].children);
            next += 1;
        }
        order
    }

    /// Makes the spans that are `wanted` the roots.
    pub(super) fn narrow(&mut self, wanted: impl Fn(&Span) -> bool) {
        self.roots =
            self.descend().into_iter().filter(|at| wanted(&self.nodes[*at].span)).collect();
        self.roots.sort_unstable();
    }

    fn measure(&mut self) {
        for at in self.descend().into_iter().rev() {
            let own = (self.nodes[at].reach, 1, self.nodes[at].is_troubled());
            let children = self.nodes[at].children.iter().map(|child| &self.nodes[*child]);
            let all = children.fold(own, |(reach, size, trouble), child| {
                (reach.max(child.reach), size + child.size, trouble || child.has_trouble)
            });
            let node = &mut self.nodes[at];
            (node.reach, node.size, node.has_trouble) = all;
        }
    }

    /// From the end of each root backwards: the child that ended last, then the one that ended last
    /// before that began, and so on, and the same within each of them. Nothing but an input waits for a
    /// notified task, so that counts only where it ends one.
    pub(super) fn mark_critical_path(&mut self) {
        let mut next: Vec<_> = self.roots.iter().map(|root| (*root, true)).collect();
        while let Some((at, to_its_reach)) = next.pop() {
            self.nodes[at].is_critical = true;
            let (Node { span, children, .. }, nodes) = (&self.nodes[at], &self.nodes);
            let is_input = span.origin.is_none();
            let last = children.iter().copied().max_by_key(|child| nodes[*child].reach);
            let last =
                last.filter(|last| is_input || to_its_reach && nodes[*last].reach > span.end);
            let mut until = last.map_or(Duration::MAX, |last| nodes[last].span.start);
            next.extend(last.map(|last| (last, true)));
            let is_awaited = |child: &usize| Some(*child) != last && !nodes[*child].is_notified();
            let mut awaited: Vec<_> = children.iter().copied().filter(is_awaited).collect();
            awaited
                .sort_by_key(|child| Reverse((nodes[*child].span.end, nodes[*child].span.start)));
            for child in awaited {
                if nodes[child].span.end <= until {
                    until = nodes[child].span.start;
                    next.push((child, false));
                }
            }
        }
    }
}
