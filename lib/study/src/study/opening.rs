//! Finding, creating, joining and archiving a study. Nothing here ever deletes one.

use muster_formats::spelling;

use super::{Extension, Study};
use crate::config::{Config, LoadMethod};
use crate::event::Event;
use crate::journal::Journal;
use crate::{Connection, Definition, Error, Result, naming};

const STRAYS_NAMED: usize = 5;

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
        Some(Self {
            definition: journal.ledger.definition.clone()?,
            journal,
            leases_checked: None,
            survivors: None,
        })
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

    /// The error for a study that was not found.
    pub fn missing(connection: &Connection, tag: &str) -> Error {
        let quiet = Connection::over(
            connection.store.clone(),
            connection.address().clone(),
            std::sync::Arc::new(|_| ()),
        );
        let others = Self::all(&quiet).unwrap_or_default();
        let cure = match spelling::nearest(tag, others.iter().map(Self::tag)) {
            Some(same) if same == tag => {
                "the line is from an earlier study of that name, which was deleted".to_owned()
            }
            Some(near) => format!("did you mean {near:?}?"),
            None => "create it with `tpe-study init --config FILE`, or see `tpe-study list`".to_owned(),
        };
        Error::NoStudy { tag: tag.to_owned(), store: connection.address().to_string(), cure }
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
        config
            .space
            .as_ref()
            .filter(|_| config.max_trials.is_some())
            .map(|_| config.definition(tag))
            .transpose()?;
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
        if journal.ledger.archived_as.is_some() {
            let archived = Self::from_journal(journal);
            if let Some(archived) = archived.filter(|_| config.load_method == Some(LoadMethod::FineTune)) {
                archived.narrow_around_best(&mut definition);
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
        let Definition { space, former_spaces, goal, .. } = &self.definition;
        let is_new =
            |offered: &&_| former_spaces.iter().all(|former| !former.differences(offered).is_empty());
        let mut found = config
            .space
            .as_ref()
            .filter(is_new)
            .map(|offered| space.differences(offered))
            .unwrap_or_default();
        if let Some(offered) = config.goal().filter(|offered| offered != goal) {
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
            let fault = format!(
                "the study {:?} is still running; fine-tune it when it is over, or stop it",
                self.tag()
            );
            return Err(config.refusal(&fault));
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
        let differences = self.differences(config).join("; ");
        let keeps_saved = matches!(config.load_method, Some(LoadMethod::WarmStart | LoadMethod::Eval));
        if !differences.is_empty() && keeps_saved {
            self.notify(&format!("going on with the study as it was saved: {differences}"));
        } else if !differences.is_empty() {
            let cure = "use another --study, or change this one with `tpe-study extend --config FILE`";
            return Err(config
                .refusal(&format!("the study {:?} has another config: {differences}; {cure}", self.tag())));
        }
        if !keeps_saved && self.definition.fine_tunes.is_none() {
            self.add_first_points(config)?;
        }
        if config.has_another_pruner_than(&self.definition) {
            self.notify(
                "the study keeps its own way of pruning; `tpe-study extend --config FILE` changes it",
            );
        }
        let budget = self.definition.max_trials;
        let larger = config.max_trials.filter(|&wanted| budget.is_some_and(|budget| wanted > budget));
        match (larger, config.load_method) {
            (Some(_), Some(LoadMethod::WarmStart)) => {
                self.extend(&Extension { to: larger, ..Extension::default() })?
            }
            (Some(wanted), _) => self.notify(&format!(
                "the study keeps its budget of {} trials; `tpe-study extend --to {wanted}` raises it",
                budget.unwrap_or_default()
            )),
            (None, _) => {}
        }
        if let Some(baseline) = self.blocking_baseline().map(|trial| trial.number) {
            self.requeue(&[baseline], false)?;
        }
        Ok(())
    }
}
