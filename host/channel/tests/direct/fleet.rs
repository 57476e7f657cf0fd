//! Agents and their group take turns by the dice, first under faults and then in peace.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::agent::{Agent, Fault, Safeguard};
use crate::destination::Destination;
use crate::group::{Group, Member, RECORDS, STREAMS};

/// The turns in which faults strike. A fleet without faults needs about as many.
pub const TROUBLED_TURNS: u64 = 160;

/// A fleet that has not finished by then is stuck.
const MAX_TURNS: u64 = 3000;

/// One turn in this many has a fault besides the chosen one.
const RARELY: u8 = 24;

const AGENTS: usize = 2;

/// What outlives an agent.
pub struct World {
    pub group: Group,
    pub destination: Destination,
    pub dice: Rng,
    pub terms: u64,
    pub possibly_doubled: u64,
    omitted: Option<Safeguard>,
}

impl World {
    pub fn omits(&self, safeguard: Safeguard) -> bool {
        self.omitted == Some(safeguard)
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Audit {
    pub lost: u64,
    pub doubled: u64,
    pub possibly_doubled: u64,
    pub leftovers: usize,
    pub is_stuck: bool,
}

pub struct Fleet {
    world: World,
    /// Each with the turn until which it is frozen.
    agents: Vec<(Agent, u64)>,
    /// Members that are dead or frozen, and whose sessions are yet to expire.
    silent: Vec<Member>,
    turn: u64,
    chosen: (u64, Fault),
    /// The chosen fault also strikes the first call of this name.
    aim: Option<&'static str>,
    /// The calls at which each fault has struck.
    pub struck: BTreeSet<(&'static str, Fault)>,
    turns: Vec<(Member, &'static str, Option<Fault>)>,
}

impl Fleet {
    pub fn new(seed: u64, turn: u64, fault: Fault) -> Self {
        let mut world = World {
            group: Group::default(),
            destination: Destination::default(),
            dice: Rng::with_seed(seed << 32 | turn << 8 | fault as u64),
            terms: 0,
            possibly_doubled: 0,
            omitted: None,
        };
        Self {
            agents: Vec::from_iter((0..AGENTS).map(|_| (Agent::join(&mut world), 0))),
            world,
            silent: Vec::new(),
            turn: 0,
            chosen: (turn, fault),
            aim: None,
            struck: BTreeSet::new(),
            turns: Vec::new(),
        }
    }

    pub fn aimed(seed: u64, call: &'static str, fault: Fault) -> Self {
        Self {
            aim: Some(call),
            ..Self::new(seed, seed % TROUBLED_TURNS, fault)
        }
    }

    pub fn omit(&mut self, safeguard: Safeguard) {
        self.world.omitted = Some(safeguard);
    }

    pub fn has_called(&self, call: &str) -> bool {
        self.turns.iter().any(|it| it.1 == call)
    }

    pub fn history(&self) -> String {
        format!("{:?} after {:?}", self.chosen, self.turns)
    }

    /// Runs the fleet to its end, and then one new agent that takes every stream and sweeps.
    pub fn run(&mut self) -> Audit {
        let mut is_stuck = !self.settle();
        for (agent, _) in &mut self.agents {
            agent.release(&mut self.world);
            self.world.group.expel(agent.member);
        }
        self.agents = vec![(Agent::join(&mut self.world), 0)];
        is_stuck |= !self.settle();

        let visible = self.world.destination.visible();
        let (group, distinct) = (&self.world.group, BTreeSet::from_iter(visible.clone()));
        let records = |stream| (0..RECORDS).map(move |offset| group.record(stream, offset));
        let records = STREAMS.into_iter().flat_map(records);
        Audit {
            lost: records.filter(|it| !distinct.contains(&**it)).count() as u64,
            doubled: (visible.len() - distinct.len()) as u64,
            possibly_doubled: self.world.possibly_doubled,
            leftovers: self.world.destination.leftovers(),
            is_stuck,
        }
    }

    fn settle(&mut self) -> bool {
        let end = self.turn + MAX_TURNS;
        while self.turn < end {
            let group = &self.world.group;
            if self.turn >= TROUBLED_TURNS
                && self.silent.is_empty()
                && group.delayed.is_empty()
                && group.owners.len() == STREAMS.len()
                && self.agents.iter().all(|(it, _)| it.is_done(&self.world))
            {
                return true;
            }
            self.coordinate();
            self.give_an_agent_a_turn();
            self.turn += 1;
        }
        false
    }

    fn coordinate(&mut self) {
        let World { group, dice, .. } = &mut self.world;
        if dice.u8(..4) == 0
            && let Some(member) = self.silent.pop()
        {
            group.expel(member);
        }
        if dice.u8(..32) == 0
            && let Some((member, offsets)) = group.delayed.pop()
        {
            group.commit(member, offsets);
        }
        let stream = STREAMS[dice.usize(..STREAMS.len())];
        if let Some(&member) = dice.choice(&group.members) {
            group.owners.entry(stream).or_insert(member);
        }
    }

    fn give_an_agent_a_turn(&mut self) {
        let (turn, dice) = (self.turn, &mut self.world.dice);
        let awake = (0..self.agents.len()).filter(|&index| self.agents[index].1 <= turn);
        let Some(index) = dice.choice(Vec::from_iter(awake)) else {
            return;
        };
        let fault = match self.chosen {
            (chosen, fault) if chosen == turn => Some(fault),
            _ if turn < TROUBLED_TURNS && dice.u8(..RARELY) == 0 => dice.choice(Fault::ALL),
            _ => None,
        };
        let agent = &mut self.agents[index].0;
        if dice.u8(..4) == 0 {
            agent.poll(&mut self.world);
        }
        let call = agent.next_call();
        let aimed = self.aim.take_if(|it| *it == call && turn < TROUBLED_TURNS);
        let fault = aimed.map(|_| self.chosen.1).or(fault);
        self.turns.push((agent.member, call, fault));
        self.struck.extend(fault.map(|fault| (call, fault)));
        self.strike(index, fault);
    }

    fn strike(&mut self, index: usize, fault: Option<Fault>) {
        let (world, (agent, frozen_until)) = (&mut self.world, &mut self.agents[index]);
        match fault {
            Some(Fault::Crash) => self.crash(index),
            Some(Fault::Freeze) => {
                self.silent.push(agent.member);
                *frozen_until = self.turn + world.dice.u64(10..80);
            }
            Some(Fault::Revocation) => {
                agent.release(world);
                if let Some(stream) = world.dice.choice(world.group.streams_of(agent.member)) {
                    world.group.owners.remove(stream.as_str());
                }
            }
            Some(Fault::FileVanishes) => {
                let files = &mut world.destination.files;
                let hidden = files.iter().filter(|(_, file)| !file.is_visible);
                if let Some(id) = world.dice.choice(Vec::from_iter(hidden.map(|(id, _)| *id))) {
                    files.remove(&id);
                }
            }
            Some(Fault::IntentVanishes) => {
                world.destination.shelf.retain(|_, intent| intent.is_none());
                self.crash(index);
            }
            Some(Fault::TopicRecreated) => {
                let stream = STREAMS[world.dice.usize(..STREAMS.len())];
                world.group.recreate(stream);
                if let Some(&reader) = world.group.owners.get(stream) {
                    world.group.expel(reader);
                }
                if world.dice.bool() {
                    self.crash(index);
                }
            }
            Some(Fault::PartialCommit) => {
                agent.take_turn(world, fault);
                if world.dice.bool() {
                    self.crash(index);
                }
            }
            Some(Fault::LostReply | Fault::LostRequest) | None => agent.take_turn(world, fault),
        }
    }

    fn crash(&mut self, index: usize) {
        let new = Agent::join(&mut self.world);
        let dead = std::mem::replace(&mut self.agents[index].0, new);
        self.silent.push(dead.member);
    }
}
