//! The one place that changes what is attached: sites, their tables and their switches, under a lock.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use crate::arch::{self, Entrance, NOP, SWITCH_LEN, Switch, THUNK_LEN};
use crate::call::{MAX_SESSIONS, Reads};
use crate::image::{INDEX_LEN, Plan, survey_for};
use crate::metadata::{self, MAX_SITES};
use crate::patch::{Arena, Batch, originals};
use crate::shortcut::SharedShortcuts;
use crate::site::{Hook, Retired, Site, Table, Watcher};
use crate::thread::{self, Untraced};
use crate::{Error, Function, Handler, Instruction, Kind, Link, Lookup, Module, Target, Unsuitable};
use crate::{callers, exits, stack, survey, watch};

/// A site's index in the metadata array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SiteIdx(u32);

/// What only the registry knows about a site.
struct Control {
    site: &'static Site,
    /// Where its index goes, if it has padding.
    padding: Option<usize>,
    /// How its newest multi-link wants it found.
    global: Entrance,
    /// Its thunk for each entrance, or zero.
    thunks: [usize; 3],
    is_loaded: bool,
}

impl Control {
    /// The first of a record's words that none of its sessions has.
    fn free_session(&self) -> Option<u8> {
        // SAFETY: a control is reached only under the lock.
        let hooks = unsafe { self.site.hooks() };
        let is_free =
            |word: &u8| !hooks.iter().any(|hook| hook.kind == Kind::Session && hook.session == *word);
        (0..MAX_SESSIONS as u8).find(is_free)
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    controls: Vec<Control>,
    by_address: HashMap<usize, SiteIdx>,
    /// The instructions that have moved to a stub with a switch for each: that switch, and its site if it has one.
    instructions: HashMap<usize, (usize, Option<SiteIdx>)>,
    /// What was loaded when [`Registry::forget_unloaded`] last ran, and what has been patched since.
    modules: Vec<Module>,
    metadata: metadata::Writer,
    arena: Arena,
    retired: Vec<Retired>,
    links: u64,
}

/// Runs `action` on the registry, hidden from all hooks.
pub(crate) fn with<T>(action: impl FnOnce(&mut Registry) -> T) -> T {
    static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| {
        arch::detect_features();
        stack::remember_modules();
        crate::exceptions::find_unwinders();
        // A program may forbid itself new code later. Without exits, no return is hooked, and that is counted.
        exits::open_group();
        // SAFETY: the handler is safe to run in the child of a fork.
        unsafe { libc::pthread_atfork(None, None, Some(thread::after_fork)) };
        Mutex::new(Registry { modules: Module::all(), ..Registry::default() })
    });
    let _untraced = Untraced::begin();
    action(&mut REGISTRY.lock().unwrap_or_else(PoisonError::into_inner))
}

/// The sites of a list of targets, and the targets that have none, each by position in the list.
type Chosen = (Vec<(usize, SiteIdx)>, Vec<(usize, Unsuitable)>);

impl Registry {
    /// Makes a link: through the global trampoline with `lookup`, and otherwise through dedicated ones.
    pub fn attach(
        &mut self,
        kind: Kind,
        handler: &Arc<dyn Handler>,
        targets: &[Target],
        lookup: Option<Lookup>,
        skip_unsuitable: bool,
    ) -> Result<Link, Error> {
        let (chosen, skipped) = self.sites_for(targets, kind, lookup, skip_unsuitable)?;
        let mut images: Vec<_> = targets.iter().map(|target| target.function.image()).collect();
        images.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let starters = images.into_iter().flat_map(|image| image.thread_starters());
        self.watch(starters.map(|function| (function, watch::ON_OWN_CLONE)))?;
        self.links += 1;
        let (mut changes, mut shortcuts) = (Vec::with_capacity(chosen.len()), SharedShortcuts::default());
        for &(position, index) in &chosen {
            let Target { cookie, reads, ref function } = targets[position];
            let control = &mut self.controls[index.0 as usize];
            control.global = match (lookup, control.padding) {
                (None, _) => control.global,
                (Some(Lookup::Hash), _) | (_, None) => Entrance::Hash,
                (Some(_), Some(_)) => Entrance::Padding,
            };
            // SAFETY: `self` is borrowed from under the lock.
            let mut hooks = unsafe { control.site.hooks() };
            let handler = Arc::clone(handler).into();
            let (link, dedicated, takes_any_caller) =
                (self.links, lookup.is_none(), function.verdict().is_leaf);
            let session = if kind == Kind::Session { control.free_session().unwrap_or(0) } else { 0 };
            hooks.push(Hook { handler, cookie, link, kind, session, dedicated, reads, takes_any_caller });
            changes.push((index, Table::new(hooks, &mut shortcuts)));
        }
        self.apply(changes)?;
        Ok(Link { id: self.links, sites: chosen.into_iter().map(|(_, index)| index).collect(), skipped })
    }

    /// Makes a link to instructions inside functions.
    pub fn attach_inside(
        &mut self,
        handler: &Arc<dyn Handler>,
        instructions: &[(Instruction, u64)],
    ) -> Result<Link, Error> {
        self.links += 1;
        let mut link = (Vec::new(), Vec::new());
        let (mut changes, mut shortcuts, mut seen) = (Vec::new(), SharedShortcuts::default(), HashSet::new());
        for (position, (instruction, cookie)) in instructions.iter().enumerate() {
            let is_new = seen.insert(instruction.address);
            match if is_new { self.inner_site(instruction)? } else { Err(Unsuitable::Duplicate) } {
                Ok(index) => {
                    // SAFETY: `self` is borrowed from under the lock.
                    let mut hooks = unsafe { self.controls[index.0 as usize].site.hooks() };
                    hooks.push(Hook {
                        handler: Arc::clone(handler).into(),
                        cookie: *cookie,
                        link: self.links,
                        kind: Kind::Entry,
                        session: 0,
                        dedicated: true,
                        reads: Reads { general: true, ..Reads::default() },
                        takes_any_caller: false,
                    });
                    changes.push((index, Table::new(hooks, &mut shortcuts)));
                    link.0.push(index);
                }
                Err(reason) => link.1.push((position, reason)),
            }
        }
        self.apply(changes)?;
        Ok(Link { id: self.links, sites: link.0, skipped: link.1 })
    }

    /// Finds or makes the site of an instruction.
    fn inner_site(&mut self, instruction: &Instruction) -> Result<Result<SiteIdx, Unsuitable>, Error> {
        let address = instruction.address;
        if !self.instructions.contains_key(&address) {
            let mut batch = Batch::default();
            let switches = match batch.install_inner_switches(&mut self.arena, instruction)? {
                Ok(switches) => switches,
                Err(reason) => return Ok(Err(reason)),
            };
            batch.commit(|| {})?;
            self.note_module(instruction.image.module());
            self.instructions.extend(switches.into_iter().map(|(address, switch)| (address, (switch, None))));
        }
        let (switch, known) = self.instructions[&address];
        let index =
            known.map_or_else(|| self.add_site(Site::inner(switch + SWITCH_LEN, address), None), Ok)?;
        self.instructions.insert(address, (switch, Some(index)));
        Ok(Ok(index))
    }

    fn add_site(&mut self, site: Site, padding: Option<usize>) -> Result<SiteIdx, Error> {
        let (index, site) = self.metadata.push(site).ok_or(Error::TooManyFunctions(MAX_SITES))?;
        self.controls.push(Control {
            site,
            padding,
            global: Entrance::Hash,
            thunks: [0; 3],
            is_loaded: true,
        });
        Ok(SiteIdx(index))
    }

    fn note_module(&mut self, module: &Module) {
        if !self.modules.iter().rev().any(|known| known == module) {
            self.modules.push(module.clone());
        }
    }

    /// Forgets all that is known about the addresses of modules that are gone: others may be loaded there.
    pub fn forget_unloaded(&mut self) {
        let loaded = Module::all();
        let before = std::mem::replace(&mut self.modules, loaded.clone());
        for module in before.iter().filter(|module| !loaded.contains(module)) {
            let span = module.span();
            let functions = self.by_address.extract_if(|address, _| span.contains(address)).map(|it| it.1);
            let inner = self.instructions.extract_if(|address, _| span.contains(address));
            for index in functions.chain(inner.filter_map(|(_, (_, index))| index)) {
                let control = &mut self.controls[index.0 as usize];
                control.is_loaded = false;
                self.retired.push(control.site.replace(None));
            }
            originals::forget(&span);
            survey::forget(&span);
            stack::forget_module(module);
            callers::forget_ordinary();
        }
    }

    /// Gives each suitable function its watcher, unless it has one.
    pub fn watch(&mut self, watchers: impl IntoIterator<Item = (Function, Watcher)>) -> Result<(), Error> {
        let (targets, watchers): (Vec<_>, Vec<_>) =
            watchers.into_iter().map(|(function, watcher)| (Target::new(function, 0), watcher)).unzip();
        if targets.is_empty() {
            return Ok(());
        }
        let (chosen, _) = self.sites_for(&targets, Kind::Entry, None, true)?;
        let change = |(position, index): (usize, SiteIdx)| {
            let site = self.controls[index.0 as usize].site;
            site.watcher.get_or_init(|| watchers[position]);
            // SAFETY: `self` is borrowed from under the lock.
            (index, Table::new(unsafe { site.hooks() }, &mut SharedShortcuts::default()))
        };
        self.apply(chosen.into_iter().map(change).collect())
    }

    /// Removes a link's hooks, and returns the tables that no thread can be reading any more.
    pub fn detach(&mut self, link: &Link) -> Vec<Retired> {
        let without_link = |registry: &Self| -> Vec<_> {
            let mut shortcuts = SharedShortcuts::default();
            let mut table = |index: SiteIdx| {
                // SAFETY: `registry` is borrowed from under the lock.
                let mut hooks = unsafe { registry.controls[index.0 as usize].site.hooks() };
                hooks.retain(|hook| hook.link != link.id);
                Table::new(hooks, &mut shortcuts)
            };
            let loaded = link.sites.iter().filter(|index| registry.controls[index.0 as usize].is_loaded);
            loaded.map(|&index| (index, table(index))).collect()
        };
        if self.apply(without_link(self)).is_err() {
            // The switches stay as they are, which costs time but runs only what the tables hold.
            self.publish(without_link(self));
        }
        if thread::wait_for_sections() { std::mem::take(&mut self.retired) } else { Vec::new() }
    }

    /// Finds or makes each target's site. No function is changed unless all are suitable or may be skipped.
    pub fn sites_for(
        &mut self,
        targets: &[Target],
        kind: Kind,
        lookup: Option<Lookup>,
        skip: bool,
    ) -> Result<Chosen, Error> {
        survey_for(targets.iter().map(|target| &target.function));
        let (mut known, mut new, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
        let mut seen = HashSet::with_capacity(targets.len());
        for (position, target) in targets.iter().enumerate() {
            let address = target.function.address();
            let check = |padded| {
                if padded || lookup != Some(Lookup::Padding) { Ok(()) } else { Err(Unsuitable::NoPadding) }
            };
            let outcome = match (target.function.objection(kind), self.by_address.get(&address)) {
                _ if !seen.insert(address) => Err(Unsuitable::Duplicate),
                (Some(reason), _) => Err(reason),
                (None, Some(index))
                    if kind == Kind::Session && self.controls[index.0 as usize].free_session().is_none() =>
                {
                    Err(Unsuitable::TooManySessions)
                }
                (None, Some(&index)) => check(self.controls[index.0 as usize].padding.is_some())
                    .map(|()| known.push((position, index))),
                (None, None) => target
                    .function
                    .plan()
                    .and_then(|plan| check(plan.padded).map(|()| new.push((position, plan)))),
            };
            match outcome {
                Err(reason) if !skip => return Err(Error::Unsuitable { index: position, reason }),
                Err(reason) => skipped.push((position, reason)),
                Ok(()) => {}
            }
        }
        self.make_sites(targets, new, skip, (known, skipped))
    }

    /// Carries out `plans`, and adds their targets to those that are chosen already.
    fn make_sites(
        &mut self,
        targets: &[Target],
        plans: Vec<(usize, Plan)>,
        skip: bool,
        (mut known, mut skipped): Chosen,
    ) -> Result<Chosen, Error> {
        let mut batch = Batch::default();
        let mut switches = Vec::with_capacity(plans.len());
        for (position, plan) in plans {
            match batch.install_switch(&mut self.arena, &targets[position].function, &plan)? {
                Ok(switch) => switches.push((position, switch, plan)),
                Err(reason) if skip => skipped.push((position, reason)),
                Err(reason) => return Err(Error::Unsuitable { index: position, reason }),
            }
        }
        if self.controls.len() + switches.len() > MAX_SITES {
            return Err(Error::TooManyFunctions(MAX_SITES));
        }
        batch.commit(|| {})?;
        for (position, switch, plan) in switches {
            let extent = targets[position].function.extent();
            // A switch in a stub has the stub's padding before it.
            let padding =
                plan.padded.then(|| if switch == plan.start { extent.start } else { switch } - INDEX_LEN);
            let index = self.add_site(Site::new(switch + SWITCH_LEN, extent.clone()), padding)?;
            self.note_module(targets[position].function.image().module());
            self.by_address.insert(extent.start, index);
            known.push((position, index));
        }
        skipped.sort_unstable();
        Ok((known, skipped))
    }

    /// Gives each site its new table, and the switch that suits it. Nothing changes on an error.
    fn apply(&mut self, changes: Vec<(SiteIdx, Option<Box<Table>>)>) -> Result<(), Error> {
        let mut batch = Batch::default();
        let (mut hashed, mut new_thunks) = (Vec::new(), Vec::new());
        for (index, table) in &changes {
            let control = &self.controls[index.0 as usize];
            let at = control.site.body - SWITCH_LEN;
            if table.is_none() && control.site.watcher.get().is_none() {
                batch.set_switch(at, NOP);
                continue;
            }
            let dedicated = table.as_ref().is_none_or(|table| table.hooks().any(|hook| hook.dedicated));
            let is_entry_only = table.as_ref().is_none_or(|table| table.is_entry_only);
            let entrance = if dedicated { Entrance::Dedicated } else { control.global };
            match (entrance, control.padding) {
                (Entrance::Padding, Some(padding)) => batch.write(padding, &index.0.to_le_bytes()),
                (Entrance::Hash, _) => hashed.push(control.site),
                _ => {}
            }
            let switch: Switch = match arch::veneer(entrance).filter(|_| is_entry_only) {
                Some(veneer) => (veneer.call)(at, self.arena.veneer(at, entrance, &veneer.code)?),
                None if control.thunks[entrance as usize] != 0 => {
                    arch::jump(at, control.thunks[entrance as usize])
                }
                None => {
                    let key = if dedicated {
                        std::ptr::from_ref(control.site).expose_provenance()
                    } else {
                        control.site.body
                    };
                    let thunk = self.arena.allocate(at, THUNK_LEN)?;
                    batch.write(thunk, &arch::thunk(key, entrance, thunk, control.site.body));
                    new_thunks.push((*index, entrance, thunk));
                    arch::jump(at, thunk)
                }
            };
            batch.set_switch(at, switch);
        }
        self.metadata.insert(hashed.into_iter());
        batch.commit(|| self.publish(changes))?;
        for (index, entrance, thunk) in new_thunks {
            self.controls[index.0 as usize].thunks[entrance as usize] = thunk;
        }
        Ok(())
    }

    fn publish(&mut self, changes: Vec<(SiteIdx, Option<Box<Table>>)>) {
        let replaced =
            changes.into_iter().map(|(index, table)| self.controls[index.0 as usize].site.replace(table));
        self.retired.extend(replaced.filter(|table| !table.is_empty()));
    }
}
