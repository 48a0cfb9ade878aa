use remuda_types::{AgentId, EdgeId, EdgeKind, Label, Sensitivity, Trust};

use crate::{Edge, Graph, Node, Refusal};

fn graph(agents: usize, edges: &[(u32, u32)]) -> Graph {
    let nodes = vec![Node { name: "n".into(), replicas: 1, mailbox: 1 }; agents];
    let edge = |&(from, to)| Edge {
        trust: Trust::Internal,
        ..Edge::new(AgentId(from), AgentId(to), EdgeKind::Delegate)
    };
    Graph::new(nodes, edges.iter().map(edge).collect(), 2).unwrap()
}

#[test]
fn distances_are_the_shortest() {
    let graph = graph(5, &[(0, 1), (1, 2), (2, 3), (0, 2), (3, 0), (4, 0)]);
    assert_eq!(graph.distances(AgentId(0)), [Some(0), Some(1), Some(1), Some(2), None]);
}

#[test]
fn each_group_gives_one_shortest_cycle() {
    let graph = graph(6, &[(0, 1), (1, 2), (2, 3), (3, 4), (4, 1), (1, 3), (4, 5), (5, 5)]);
    assert_eq!(graph.cycles(), [[1, 3, 4, 1].map(AgentId).to_vec(), [5, 5].map(AgentId).to_vec()]);
}

#[test]
fn a_message_crosses_only_its_senders_edge_within_the_limits() {
    let graph = graph(2, &[(0, 1)]);
    let cross = |sender, hops, edge, label| {
        graph.cross(AgentId(sender), hops, EdgeId(edge), label).map(|crossed| crossed.1)
    };
    assert_eq!(cross(0, 1, 0, Label::CLEAN), Ok(Label { trust: Trust::Internal, ..Label::CLEAN }));
    assert_eq!(cross(1, 0, 0, Label::CLEAN), Err(Refusal::NoEdge));
    assert_eq!(cross(0, 0, 1, Label::CLEAN), Err(Refusal::NoEdge));
    assert_eq!(cross(0, 2, 0, Label::CLEAN), Err(Refusal::Hops));
    let secret = Label { sensitivity: Sensitivity::Secret, ..Label::CLEAN };
    assert!(matches!(cross(0, 0, 0, secret), Err(Refusal::Clearance { .. })));
}
