//! Several simulated splits in one group, which hear of each other's status a second late.

use super::simulation::World;
use crate::model::group::Sibling;

pub struct Application {
    pub splits: Vec<World>,
}

impl Application {
    /// Splits with these names and replicas over `members`, once they have come to rest.
    pub fn settled(members: &str, splits: &[(&'static str, u32)]) -> Self {
        let mut application = Self { splits: Vec::new() };
        for &(name, replicas) in splits {
            application.add(members, name, replicas);
        }
        application.run(30);
        application
    }

    pub fn add(&mut self, members: &str, name: &'static str, replicas: u32) -> &mut World {
        let mut world = World::new(members, replicas);
        world.name = name;
        world.siblings = Some(Vec::new());
        self.splits.push(world);
        self.splits.last_mut().unwrap()
    }

    /// For what all splits see, such as a change to a member.
    pub fn each(&mut self, change: impl Fn(&mut World)) -> &mut Self {
        for world in &mut self.splits {
            world.change(&change);
        }
        self
    }

    pub fn run(&mut self, seconds: u64) -> &mut Self {
        (0..seconds).for_each(|_| self.tick());
        self
    }

    pub fn tick(&mut self) {
        let published: Vec<Sibling> = self
            .splits
            .iter()
            .filter_map(|world| Sibling::of(world.name, world.group.as_ref()?))
            .collect();
        for world in &mut self.splits {
            let others = published
                .iter()
                .filter(|sibling| sibling.name != world.name);
            let siblings = Some(others.cloned().collect());
            if world.siblings != siblings {
                world.change(|world| world.siblings = siblings);
            }
            world.tick();
        }
    }

    /// Each split's replicas in each member.
    pub fn wanted(&self) -> Vec<Vec<u32>> {
        self.splits.iter().map(World::wanted).collect()
    }
}
