//! Joins fusible nodes along their edges, wherever that makes no cycle.
//!
//! A node's stage is the most times that a path to it leaves the fusible nodes. Edges within a
//! stage are safe, and are most of them. Each other edge takes a search for a second path between
//! its ends. As in Pearce and Kelly's dynamic topological sort, that search looks only at the
//! clusters that run between the two, and then moves them out of the way.

use std::cmp::Reverse;

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashSet;

use super::Operands;

/// How many edges the searches may follow: at first, and more for each search.
const FIRST_BUDGET: usize = 1 << 20;
const BUDGET_OF_A_SEARCH: usize = 64;

/// All nodes, in clusters that can run in this order. A node that is not fusible is alone.
pub fn clusters(operands: &[Operands], is_fusible: &[bool]) -> Vec<Vec<usize>> {
    let mut clusters = Clusters::by_stage(operands, is_fusible);
    let mut in_order: Vec<usize> =
        (0..operands.len()).filter(|&node| is_fusible[node] && clusters.sets.find(node) == node).collect();
    in_order.sort_unstable_by_key(|&cluster| clusters.ranks[cluster]);
    let read_by = |&cluster: &usize| clusters.edges[cluster][BACKWARD].iter().filter(|&&node| is_fusible[node]);
    let candidates: Vec<Vec<usize>> = in_order.iter().map(|cluster| read_by(cluster).copied().collect()).collect();
    for (user, mut producers) in in_order.into_iter().zip(candidates) {
        // The latest first, since a path from an earlier one may lead through it.
        producers.iter_mut().for_each(|producer| *producer = clusters.sets.find_mut(*producer));
        producers.sort_unstable_by_key(|&producer| Reverse(clusters.ranks[producer]));
        producers.dedup();
        producers.into_iter().for_each(|producer| clusters.try_to_join(producer, user));
    }

    let mut members = vec![Vec::new(); operands.len()];
    (0..operands.len()).for_each(|node| members[clusters.ranks[clusters.sets.find_mut(node)]].push(node));
    members.retain(|nodes| !nodes.is_empty());
    members
}

const FORWARD: usize = 0;
const BACKWARD: usize = 1;

/// The tables are indexed by a cluster's representative.
struct Clusters {
    sets: UnionFind<usize>,
    /// Distinct, and rising along every edge.
    ranks: Vec<usize>,
    /// In each direction, the nodes at the far ends. Some may have joined the cluster since.
    edges: Vec<[Vec<usize>; 2]>,
    budget: usize,
}

enum Search {
    /// The clusters that were reached, none of which leads on to the goal.
    Clear(Vec<usize>),
    Cycle,
    TooLong,
}

impl Clusters {
    fn by_stage(operands: &[Operands], is_fusible: &[bool]) -> Clusters {
        let count = operands.len();
        // Fusible nodes have the odd stages, and the others run between them.
        let (mut stages, mut sets) = (vec![0; count], UnionFind::new(count));
        for node in 0..count {
            let latest = operands[node].iter().map(|&operand| stages[operand]).max().unwrap_or(0);
            stages[node] = latest + usize::from((latest % 2 == 1) != is_fusible[node]);
            for &operand in operands[node].iter().filter(|&&at| is_fusible[node] && stages[at] == stages[node]) {
                sets.union(node, operand);
            }
        }
        let mut in_order: Vec<usize> = (0..count).collect();
        in_order.sort_by_key(|&node| stages[node]);
        let mut ranks = vec![0; count];
        in_order.into_iter().enumerate().for_each(|(rank, node)| ranks[node] = rank);

        let mut edges: Vec<[Vec<usize>; 2]> = vec![Default::default(); count];
        for (node, &operand) in (0..count).flat_map(|node| operands[node].iter().map(move |operand| (node, operand))) {
            let (from, to) = (sets.find_mut(operand), sets.find_mut(node));
            if from != to {
                edges[from][FORWARD].push(to);
                edges[to][BACKWARD].push(from);
            }
        }
        Clusters { sets, ranks, edges, budget: FIRST_BUDGET }
    }

    fn try_to_join(&mut self, producer: usize, user: usize) {
        let (producer, user) = (self.sets.find_mut(producer), self.sets.find_mut(user));
        if producer == user {
            return;
        }
        let rank = match self.search(producer, user, FORWARD) {
            Search::Cycle => return,
            Search::Clear(after) if after.is_empty() => self.ranks[user],
            after => match (self.search(user, producer, BACKWARD), after) {
                (Search::Clear(before), _) if before.is_empty() => self.ranks[producer],
                (Search::Clear(before), Search::Clear(after)) => self.make_way(before, [producer, user], after),
                _ => return,
            },
        };
        let [mut edges, mut others] = [producer, user].map(|cluster| std::mem::take(&mut self.edges[cluster]));
        for (longer, shorter) in edges.iter_mut().zip(&mut others) {
            if longer.len() < shorter.len() {
                std::mem::swap(longer, shorter);
            }
            longer.append(shorter);
        }
        self.sets.union(producer, user);
        let joined = self.sets.find_mut(user);
        (self.ranks[joined], self.edges[joined]) = (rank, edges);
    }

    /// Follows the edges from `start` through the clusters that rank between it and `goal`.
    fn search(&mut self, start: usize, goal: usize, direction: usize) -> Search {
        self.budget += BUDGET_OF_A_SEARCH;
        let reserve = self.budget / 2;
        let (low, high) = (self.ranks[start].min(self.ranks[goal]), self.ranks[start].max(self.ranks[goal]));
        let (mut pending, mut reached) = (vec![start], FxHashSet::default());
        while let Some(cluster) = pending.pop() {
            for &node in &self.edges[cluster][direction] {
                if self.budget == reserve {
                    return Search::TooLong;
                }
                self.budget -= 1;
                let next = self.sets.find_mut(node);
                if next == goal && cluster != start {
                    return Search::Cycle;
                }
                if (low + 1..high).contains(&self.ranks[next]) && reached.insert(next) {
                    pending.push(next);
                }
            }
        }
        Search::Clear(reached.into_iter().collect())
    }

    /// Deals the ranks of all these out again, and returns the one for the joined pair.
    fn make_way(&mut self, mut before: Vec<usize>, pair: [usize; 2], mut after: Vec<usize>) -> usize {
        let mut ranks: Vec<usize> = before.iter().chain(&pair).chain(&after).map(|&at| self.ranks[at]).collect();
        ranks.sort_unstable();
        before.sort_unstable_by_key(|&cluster| self.ranks[cluster]);
        after.sort_unstable_by_key(|&cluster| self.ranks[cluster]);
        let moved = before.iter().zip(&ranks).chain(after.iter().zip(&ranks[before.len() + 2..]));
        moved.for_each(|(&cluster, &rank)| self.ranks[cluster] = rank);
        ranks[before.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNT: usize = 100_000;

    /// Returns the number of clusters.
    fn check(operands: &[Operands], is_fusible: &[bool]) -> usize {
        let (clusters, mut is_done) = (clusters(operands, is_fusible), vec![false; COUNT]);
        for nodes in &clusters {
            for &node in nodes {
                assert!(operands[node].iter().all(|&operand| is_done[operand]) && !is_done[node]);
                assert!(is_fusible[node] || nodes.len() == 1);
                is_done[node] = true;
            }
        }
        assert!(!is_done.contains(&false));
        clusters.len()
    }

    /// Each search from the first node has a third of all nodes to look at.
    #[test]
    fn residual_blocks_that_all_read_the_first_node() {
        let read = |node: usize| match node % 3 {
            _ if node == 0 => vec![],
            1 => vec![node - 1],
            2 => vec![node - 1, node - 2],
            _ => vec![node - 1, 0],
        };
        let operands = Vec::from_iter((0..COUNT).map(|node| read(node).into()));
        assert_eq!(check(&operands, &Vec::from_iter((0..COUNT).map(|node| node % 3 != 1))), 1 + 2 * (COUNT / 3));
    }

    #[test]
    fn large_random_graphs_stay_acyclic() {
        let mut rng = fastrand::Rng::with_seed(0);
        for reach in [30, COUNT] {
            let read = |node: usize| (0..node.min(2)).map(|_| rng.usize(node.saturating_sub(reach)..node)).collect();
            let operands: Vec<Operands> = (0..COUNT).map(read).collect();
            assert!(check(&operands, &Vec::from_iter((0..COUNT).map(|_| rng.u8(..5) > 0))) < COUNT / 2);
        }
    }
}
