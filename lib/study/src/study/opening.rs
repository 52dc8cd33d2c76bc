//! Finding, creating, joining and archiving a study. Nothing here ever deletes one.

use std::time::Duration;

use muster_formats::spelling;

use super::{Extension, Study};
use crate::config::{Config, LoadMethod};
use crate::event::Event;
use crate::journal::Journal;
use crate::{Backoff, Connection, Definition, Error, Result, naming};

const STRAYS_NAMED: usize = 5;
/// A client that finds last night's study over gives a server that was started with it this long to replace it.
const SERVERS_HEAD_START: Duration = Duration::from_secs(10);

fn studies(connection: &Connection) -> Result<Vec<String>> {
    let mut names = connection.persist(|store| store.studies())?;
    names.retain(|name| !name.starts_with(crate::shared::PREFIX));
    Ok(names)
}

/// The journals that have had `tag`, the latest first.
fn generations<'a>(
    connection: &'a Connection,
    tag: &'a str,
    names: &[String],
) -> impl Iterator<Item = Result<Journal>> + use<'a> {
    let numbers = naming::generations(tag, names).into_iter().rev();
    numbers.map(move |generation| Journal::open(connection, &naming::name_of(tag, generation)))
}

/// The first of `journals` that `is_wanted`, unless an error comes before it.
fn first(
    mut journals: impl Iterator<Item = Result<Journal>>,
    is_wanted: impl Fn(&Journal) -> bool,
) -> Result<Option<Journal>> {
    journals.find(|journal| journal.as_ref().map_or(true, &is_wanted)).transpose()
}

impl Study {
    fn from_journal(journal: Journal) -> Option<Self> {
        let definition = journal.ledger.definition.clone()?;
        Some(Self { journal, definition, leases_checked: None, best_so_far: None })
    }

    /// The study that goes by `tag` now, or else the one that had it and whose `study_id` is `id`.
    pub fn find(connection: &Connection, tag: &str, id: Option<&str>) -> Result<Option<Self>> {
        let names = studies(connection)?;
        let has_id = |journal: &Journal| {
            journal.ledger.definition.as_ref().is_some_and(|found| Some(&*found.id) == id)
        };
        let mut found = match id {
            Some(_) => first(generations(connection, tag, &names), has_id)?,
            None => first(generations(connection, tag, &names).take(1), |journal| {
                journal.ledger.archived_as.is_none()
            })?,
        };
        if let (None, Some((former_tag, _))) = (&found, tag.rsplit_once('@')) {
            let is_archived_so = |journal: &Journal| journal.ledger.archived_as.as_deref() == Some(tag);
            found = first(generations(connection, former_tag, &names), is_archived_so)?;
        }
        Ok(found.and_then(Self::from_journal))
    }

    /// Like [`Study::find`], but a missing study is an error.
    pub fn open(connection: &Connection, tag: &str, id: Option<&str>) -> Result<Self> {
        Self::find(connection, tag, id)?.ok_or_else(|| Self::missing(connection, tag))
    }

    /// Waits up to `limit` for another node to publish the study. `sleep` makes each pause; `None` if it returned false.
    pub fn wait_for(
        connection: &Connection,
        tag: &str,
        config: &Config,
        limit: Duration,
        mut sleep: impl FnMut(Duration) -> bool,
    ) -> Result<Option<Self>> {
        let backoff = Backoff::start();
        loop {
            if let Some(mut study) = Self::find(connection, tag, None)? {
                let is_early = backoff.waited() < limit.min(SERVERS_HEAD_START);
                if !(is_early && config.replaces_finished_studies() && study.status()?.is_over()) {
                    return Ok(Some(study));
                }
            } else if backoff.waited() >= limit {
                return Err(Self::missing(connection, tag));
            }
            if !sleep(backoff.pause().min(limit.saturating_sub(backoff.waited()))) {
                return Ok(None);
            }
        }
    }

    /// The error for a study that was not found.
    fn missing(connection: &Connection, tag: &str) -> Error {
        let mut quiet = connection.clone();
        quiet.notify = std::sync::Arc::new(|_| ());
        quiet.patience = None;
        let others = Self::all(&quiet).unwrap_or_default();
        let (tag, store) = (tag.to_owned(), connection.address().to_string());
        let how = "the line is from an earlier study of that name, which was deleted";
        match spelling::nearest(&tag, others.iter().map(Self::tag)) {
            Some(same) if same == tag => Error::Deleted { tag, store, how },
            Some(nearest) => Error::Misspelt { tag, store, nearest: nearest.to_owned() },
            None => Error::NoStudy { tag, store },
        }
    }

    /// Every study in the store, archived ones too, by tag.
    pub fn all(connection: &Connection) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for name in studies(connection)? {
            all.extend(Self::from_journal(Journal::open(connection, &name)?));
        }
        all.sort_by(|one, other| one.tag().cmp(other.tag()));
        Ok(all)
    }

    /// Tells the user of things in the study's folder that are not its own.
    pub fn report_strays(&self) {
        let strays = self.journal.connection.store.strays(&self.journal.name).unwrap_or_default();
        if !strays.is_empty() {
            let (named, others) = strays.split_at(strays.len().min(STRAYS_NAMED));
            let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            self.notify(&format!("skipped what is no part of the study: {}{more}", named.join(", ")));
        }
    }

    /// Joins the study `tag`, or publishes the config's if there is none or its load method replaces the old one.
    pub fn join(connection: &Connection, tag: &str, config: &Config) -> Result<Self> {
        // A bad config is refused even where the study could do without it.
        if config.space.is_some() && config.max_trials.is_some() {
            config.definition(tag)?;
        }
        loop {
            let Some(mut study) = Self::find(connection, tag, None)? else {
                Self::publish(connection, tag, config)?;
                continue;
            };
            if study.is_replaced_by(config)? {
                config.definition(tag)?;
                study.try_archive()?;
            } else {
                study.resume_with(config)?;
                return Ok(study);
            }
        }
    }

    /// Tries once to define the tag's current generation. Losing the race to another node is as good.
    fn publish(connection: &Connection, tag: &str, config: &Config) -> Result<()> {
        if config.load_method == Some(LoadMethod::Eval) {
            return Err(Self::missing(connection, tag));
        }
        let mut definition = config.definition(tag)?;
        let generation = naming::generations(tag, &studies(connection)?).pop().unwrap_or(0);
        let mut journal = Journal::open(connection, &naming::name_of(tag, generation))?;
        if let Some(earlier) = config.warm_from.as_ref().filter(|earlier| *earlier != tag) {
            let mut earlier = Self::open(connection, earlier, None).map_err(Error::within("warm_from"))?;
            definition.warm_start = Some(earlier.lessons_for(&definition)?);
        }
        if journal.ledger.archived_as.is_some() {
            if let Some(mut archived) = Self::from_journal(journal) {
                if config.load_method == Some(LoadMethod::FineTune) {
                    archived.narrow_around_best(&mut definition);
                }
                // A night that found nothing must not stop the next.
                if config.warm_from.as_deref() == Some(tag) {
                    let lessons = archived.lessons_for(&definition);
                    definition.warm_start =
                        lessons.inspect_err(|fault| archived.notify(&fault.to_string())).ok();
                }
            }
            journal = Journal::open(connection, &naming::name_of(tag, generation + 1))?;
        }
        let lacks_baseline = definition.baseline.is_none() && definition.fine_tunes.is_none();
        let needs_baseline = definition.goal.is_relative();
        if journal.ledger.definition.is_none()
            && journal.try_append(vec![Event::Defined(Box::new(definition))])?
            && needs_baseline
            && lacks_baseline
        {
            (connection.notify)(
                "the config names no \"baseline\" point, so the first complete trial stands for the original",
            );
        }
        Ok(())
    }

    fn narrow_around_best(&self, definition: &mut Definition) {
        let Some(best) = self.leaders(1).first().and_then(|best| definition.space.admit(&best.params).ok())
        else {
            return;
        };
        let narrowed = definition.space.around(&best, definition.baseline.as_ref());
        definition.former_spaces.push(std::mem::replace(&mut definition.space, narrowed));
        (definition.baseline, definition.preset, definition.first) = (None, None, vec![best]);
        definition.fine_tunes = Some(self.ledger().anchors.clone());
        definition.hardware = self.ledger().hardware.first.clone().filter(|_| definition.goal.is_relative());
    }

    /// How the study differs from what `config` describes.
    fn differences(&self, config: &Config) -> Vec<String> {
        let Definition { space, goal, former_goals, .. } = &self.definition;
        let offered = config.space.as_ref().filter(|offered| !self.definition.once_had(offered));
        let mut found = offered.map(|offered| space.differences(offered)).unwrap_or_default();
        if let Some(offered) =
            config.goal().filter(|offered| offered != goal && !former_goals.contains(offered))
        {
            found.push(format!("the objective is \"{goal}\" in the study, but \"{offered}\" here"));
        }
        found
    }

    fn is_replaced_by(&mut self, config: &Config) -> Result<bool> {
        let wants_another = match config.load_method {
            _ if self.ledger().archived_as.is_some() => return Ok(false),
            Some(LoadMethod::ColdStart) => !self.differences(config).is_empty(),
            Some(LoadMethod::FineTune) if self.ledger().complete == 0 => false,
            Some(LoadMethod::FineTune) => {
                self.definition.fine_tunes.is_none() || !self.differences(config).is_empty()
            }
            Some(LoadMethod::WarmStart | LoadMethod::Eval) | None => return Ok(false),
        };
        let status = self.status()?;
        if wants_another && status.is_live && status.ending.is_none() && self.differences(config).is_empty() {
            return Err(config.refusal(Error::StillRunning(self.tag().to_owned())));
        }
        Ok(status.is_over() || (wants_another && !status.is_live))
    }

    fn try_archive(&mut self) -> Result<()> {
        let created = jiff::Timestamp::from_second(self.ledger().created.unwrap_or_default() as i64)
            .unwrap_or_default();
        let generation = naming::generation_of(&self.journal.name);
        let tag = format!("{}@{}.{}", self.tag(), created.strftime("%Y-%m-%d"), generation + 1);
        if self.try_commit(vec![Event::Archived { tag: tag.clone() }])? {
            self.notify(&format!("archived the study {:?} as {tag:?}", self.definition.tag));
        }
        Ok(())
    }

    fn resume_with(&mut self, config: &Config) -> Result<()> {
        let differences = self.differences(config);
        let keeps_saved = matches!(config.load_method, Some(LoadMethod::WarmStart | LoadMethod::Eval));
        if !differences.is_empty() && keeps_saved {
            self.notify(&format!("going on with the study as it was saved: {}", differences.join("; ")));
        } else if !differences.is_empty() {
            return Err(config.refusal(Error::AnotherConfig { tag: self.tag().to_owned(), differences }));
        }
        if !keeps_saved && self.definition.fine_tunes.is_none() {
            self.add_first_points(config)?;
        }
        let is_larger = config.max_trials.zip(self.definition.max_trials).is_some_and(|(new, old)| new > old);
        if is_larger && config.load_method == Some(LoadMethod::WarmStart) {
            self.extend(&Extension { to: config.max_trials, ..Extension::default() })?;
        }
        if let Some(baseline) = self.blocking_baseline().map(|trial| trial.number) {
            self.requeue(&[baseline])?;
        }
        Ok(())
    }
}
