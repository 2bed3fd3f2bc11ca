//! Where each object goes in the tree, and where its trouble starts.

mod inherit;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use homelab_api::{
    Address, ApiKind, ObjectId, ObjectName, Reason,
    cause::{self, Cause},
    summary::{State, Summary, Tier},
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{
    report::{Node, Report, RootCause},
    usage::Readings,
};

/// How far causes are followed. It is more than any real chain needs, and ends a loop in statuses that were edited.
const LONGEST_CHAIN: usize = 8;
/// The claim of the keyring, which is in the chart's namespace and belongs to no object of ours.
const KEYRING_CLAIM: &str = "data-homelab-keyring-0";

/// Everything that was found out in one look at the cluster.
#[derive(Default)]
pub struct Facts {
    /// The objects of our kinds, and the claims.
    pub items: Vec<Summary>,
    pub readings: Readings,
    pub problems: Vec<String>,
}

/// What a report is to show.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// If set, only this namespace's objects are shown and counted. Their causes are still followed into others.
    pub namespace: Option<String>,
    /// Whether to add each object's reason and each volume's path to its detail.
    pub wide: bool,
}

struct Index<'a> {
    wide: bool,
    facts: &'a Facts,
    items: HashMap<ObjectId, &'a Summary>,
    makers: HashMap<&'a Address, &'a Summary>,
    parts: HashMap<&'a Address, Vec<&'a Summary>>,
    /// The Environment of each StorageClass that has one.
    classes: HashMap<&'a str, &'a ObjectName>,
}

pub fn build(facts: &Facts, view: &View) -> Report {
    let inherited = inherit::from_volumes(facts);
    let mut items: Vec<_> = facts.items.iter().map(|item| inherited.get(&item.address).unwrap_or(item)).collect();
    items.sort_by_key(|item| (item.tier, &item.address.kind.kind, item.name()));
    let index = Index::new(facts, &items, view.wide);
    let is_shown = |item: &Summary| view.namespace.as_ref().is_none_or(|only| *only == item.name().namespace);

    let mut used: HashMap<&str, BTreeSet<&ObjectName>> = HashMap::new();
    for item in &items {
        used.entry(&item.name().namespace).or_default().extend(index.environment(item));
    }
    let mut services: HashMap<&ObjectName, Vec<Node>> = HashMap::new();
    let mut apps: HashMap<Option<&ObjectName>, BTreeMap<&str, Vec<Node>>> = HashMap::new();
    let stands_alone = |item: &Summary| item.tier != Tier::Environment && !index.makers.contains_key(&item.address);
    for item in items.iter().filter(|item| is_shown(item) && stands_alone(item)) {
        let namespace = &*item.name().namespace;
        // An object that names no Environment, such as a GenerateSecret, stays with the rest of its app.
        let neighbours = used.get(namespace).filter(|used| used.len() == 1 && item.via.is_empty());
        match index.environment(item).or_else(|| neighbours?.first().copied()) {
            Some(environment) if item.tier == Tier::Server && environment.namespace == namespace => {
                services.entry(environment).or_default().push(index.node(item));
            }
            environment => apps.entry(environment).or_default().entry(namespace).or_default().push(index.node(item)),
        }
    }
    let mut namespaces = |environment| {
        let groups = apps.remove(&environment).unwrap_or_default().into_iter();
        groups.map(|(name, children)| Node { kind: "Namespace".into(), name: name.into(), children, ..Node::default() })
    };
    let other = namespaces(None).collect();
    let environments = items.iter().filter(|item| item.tier == Tier::Environment).filter_map(|item| {
        let mut node = index.node(item);
        if !is_shown(item) {
            // Another namespace's Environment is shown only as the heading of the apps that use it.
            node.children.clear();
        }
        node.children.extend(services.remove(item.name()).into_iter().flatten().chain(namespaces(Some(item.name()))));
        (is_shown(item) || !node.children.is_empty()).then_some(node)
    });

    let keyring = ObjectName::new(&facts.readings.namespace, KEYRING_CLAIM);
    let keyring =
        items.iter().find(|item| item.data_in_doubt && item.state == State::Stalled && *item.name() == keyring);
    let keyring =
        keyring.map(|claim| format!("The keyring cannot keep credentials: {}", cause::message(&claim.causes)));
    let problems: Vec<_> = facts.problems.iter().chain(&facts.readings.problems).cloned().chain(keyring).collect();
    let backup_fails = |item: &Summary| item.backup.as_ref().is_some_and(|backup| backup.message.is_some());
    let counted = || items.iter().filter(|item| is_shown(item));
    let troubled = counted().filter(|item| !item.state.is_fine() || backup_fails(item)).count();
    let is_only_unknown = counted().filter(|item| item.state == State::Unknown).count() == troubled;
    Report {
        healthy: troubled == 0 && problems.is_empty(),
        summary: match (troubled, counted().count()) {
            (0, _) if !problems.is_empty() => "The platform needs attention".into(),
            (0, 0) => "There are no objects or volumes yet".into(),
            (0, _) => "All is well".into(),
            (some, all) if is_only_unknown => format!("The state of {some} of {all} is unknown"),
            (1, all) => format!("1 of {all} needs attention"),
            (some, all) => format!("{some} of {all} need attention"),
        },
        problems,
        notes: facts.readings.notes.clone(),
        environments: environments.collect(),
        other,
        pools: facts.readings.pools.clone(),
    }
}

impl<'a> Index<'a> {
    fn new(facts: &'a Facts, sorted: &[&'a Summary], wide: bool) -> Self {
        let items: HashMap<_, _> = sorted.iter().map(|item| (item.address.id(), *item)).collect();
        let data_claims: HashMap<_, _> =
            sorted.iter().filter_map(|item| Some((item.unlabelled_claim.as_ref()?, *item))).collect();
        let (mut makers, mut parts) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for item in sorted {
            let labelled = item.maker.as_ref().map(|(kind, name)| ObjectId {
                kind: kind.clone(),
                name: name.clone(),
                ..item.address.id()
            });
            let by_name =
                data_claims.get(item.name()).filter(|_| item.address.kind == ApiKind::of::<PersistentVolumeClaim>());
            if let Some(maker) = labelled.and_then(|it| items.get(&it)).or(by_name).filter(|it| it.tier < item.tier) {
                makers.insert(&item.address, *maker);
                parts.entry(&maker.address).or_default().push(*item);
            }
        }
        let environments = sorted.iter().filter(|item| item.tier == Tier::Environment);
        let classes = environments.filter_map(|item| Some((item.class.as_deref()?, item.name()))).collect();
        Self { wide, facts, items, makers, parts, classes }
    }

    fn parts(&self, item: &Summary) -> impl Iterator<Item = &'a Summary> {
        self.parts.get(&item.address).into_iter().flatten().copied()
    }

    /// The server or the Environment that an object names.
    fn provider(&self, item: &Summary) -> Option<&'a Summary> {
        item.via.iter().find_map(|address| self.items.get(&address.id())).copied().filter(|it| it.tier < item.tier)
    }

    /// The Environment that an object names, either itself or through its server or its class.
    fn environment(&self, item: &'a Summary) -> Option<&'a ObjectName> {
        if item.tier == Tier::Environment {
            return Some(item.name());
        }
        match self.provider(item) {
            Some(next) => self.environment(next),
            None => self.classes.get(item.class.as_deref()?).copied(),
        }
    }

    /// The object that a cause waits for, if that is one of ours and is still in trouble.
    fn awaited(&self, cause: &Cause) -> Option<&'a Summary> {
        self.items.get(cause.waits_for.as_ref()?).copied().filter(|item| !item.state.is_fine())
    }

    fn blocker(&self, item: &'a Summary) -> Option<&'a Summary> {
        // A pod that waits for its volume does not know why there is none.
        let explains = |claim: &Summary| match claim.state {
            State::Stalled
                if claim.data_in_doubt && item.unlabelled_claim.as_ref().is_none_or(|it| it == claim.name()) =>
            {
                true
            }
            State::Stalled | State::Waiting => item.reason == Some(Reason::Starting),
            _ => false,
        };
        let claim = self.parts(item).find(|part| part.tier == Tier::Claim && explains(part));
        let awaited = item.causes.first().and_then(|cause| self.awaited(cause));
        awaited.or(claim)
    }

    fn cause(&self, item: &'a Summary) -> RootCause {
        let chain = std::iter::successors(Some(item), |item| self.blocker(item));
        let root = chain.take(LONGEST_CHAIN).last().unwrap_or(item);
        // What it goes on to say of other objects is shown on their own lines.
        let own = 1 + root.causes.iter().skip(1).take_while(|cause| self.awaited(cause).is_none()).count();
        let message = cause::message(root.causes.get(..own).unwrap_or_default());
        RootCause { object: (root.address != item.address).then(|| root.address.to_string()), message }
    }

    fn detail(&self, item: &Summary) -> String {
        if !self.wide {
            return item.detail.clone();
        }
        let path = item.place.as_ref().map(|place| place.path.display().to_string());
        let reason = item.reason.filter(|_| !item.state.is_fine()).map(|reason| format!("({reason})"));
        let parts = [Some(item.detail.clone()), path, reason].into_iter().flatten();
        parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  ")
    }

    fn node(&self, item: &'a Summary) -> Node {
        // What is at the path of a volume that has lost its data is not that volume's.
        let place = item.place.as_ref().filter(|_| !(item.data_in_doubt && item.state == State::Stalled));
        Node {
            kind: item.address.kind.kind.to_string(),
            namespace: item.name().namespace.clone(),
            name: item.name().name.clone(),
            state: Some(item.state),
            detail: self.detail(item),
            cause: (!item.state.is_fine()).then(|| self.cause(item)),
            backup: item.backup.clone(),
            usage: place.and_then(|place| self.facts.readings.volumes.get(place)).copied(),
            children: self.parts(item).map(|part| self.node(part)).collect(),
        }
    }
}

#[cfg(test)]
mod tests;
