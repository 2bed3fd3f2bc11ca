//! Reading the cluster. It lists and does not watch, so nothing is held between looks, and a failure cannot leave a
//! stale picture that seems live.

use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use homelab_api::{
    driver,
    kinds::{self, AnyKind},
    labels::LEASE,
    summary::{Place, Summary},
};
use k8s_openapi::{
    api::{
        coordination::v1::Lease,
        core::v1::{Event, PersistentVolume, PersistentVolumeClaim},
        storage::v1::StorageClass,
    },
    jiff::{SignedDuration, Timestamp},
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{
    claims::{Remark, Storage},
    report::Report,
    tree::{self, Facts, View},
    usage::{self, Readings, Route, explain},
};

const PAUSE: Duration = Duration::from_secs(2);
const USAGE_LIFETIME: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(30);
/// How old the Lease may be before the operator counts as inactive. It is well over the Lease's own duration, because
/// it is measured across two clocks.
const SILENCE: SignedDuration = SignedDuration::from_secs(120);
/// How many objects are listed at a time, which limits how many are in memory whole.
const PAGE: u32 = 100;

/// The names that an installation can change.
#[derive(Clone, Debug, clap::Args)]
pub struct InstalledNames {
    /// The driver whose claims are shown
    #[arg(long, env = "HOMELAB_DRIVER_NAME", value_name = "NAME", default_value = driver::DEFAULT_NAME)]
    pub driver_name: String,
    /// The namespace of the operator's Lease
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system")]
    pub lease_namespace: String,
}

/// The cluster to read, and where the platform is in it.
#[derive(Clone)]
pub struct Source {
    pub client: Client,
    pub route: Route,
    pub driver_namespace: String,
    pub names: InstalledNames,
}

pub struct Observer {
    source: Source,
    /// What its reports show. By default it is the whole cluster.
    pub view: View,
    /// How long one look at the cluster may take.
    pub patience: Duration,
    readings: Option<(Instant, Readings)>,
    pause: Duration,
}

impl Observer {
    pub fn new(source: Source) -> Self {
        Self { source, view: View::default(), patience: PATIENCE, readings: None, pause: PAUSE }
    }

    pub async fn report(&mut self) -> Result<Report> {
        let facts = timeout(self.patience, self.facts()).await.context("the API server does not answer")?;
        Ok(tree::build(&facts?, &self.view))
    }

    /// Waits for a report that differs from the last.
    pub async fn next(&mut self, last: Option<&Report>) -> Report {
        loop {
            if last.is_some() {
                sleep(self.pause).await;
            }
            let report = self.report().await.unwrap_or_else(|error| Report::unavailable(&error));
            if Some(&report) != last {
                return report;
            }
        }
    }

    async fn facts(&mut self) -> Result<Facts> {
        let started = Instant::now();
        let kinds = kinds::all();
        let objects = try_join_all(kinds.iter().map(|kind| self.objects(kind)));
        let (objects, claims, operator_is_active) = tokio::join!(objects, self.claims(), self.operator_is_active());
        // The pause grows with the time that a look takes, so that the status never becomes the API server's main work.
        self.pause = (started.elapsed() * 4).clamp(PAUSE, PATIENCE);
        let mut items: Vec<_> = objects?.into_iter().flatten().collect();
        let unattended = !items.is_empty() && operator_is_active == Some(false);
        let problems = unattended.then(|| "No operator is active, so these states may be out of date".into());
        items.extend(claims?);

        let (time, readings) = match self.readings.take().filter(|(time, _)| time.elapsed() < USAGE_LIFETIME) {
            Some(recent) => recent,
            None => (Instant::now(), usage::read(&self.source).await),
        };
        self.readings = Some((time, readings.clone()));
        Ok(Facts { items, readings, problems: problems.into_iter().collect() })
    }

    async fn objects(&self, AnyKind { kind, summarize, .. }: &AnyKind) -> Result<Vec<Summary>> {
        let api = Api::<DynamicObject>::all_with(self.source.client.clone(), &kind.resource());
        list(api, &kind.kind, None, |object| Some(summarize(&object.metadata, &object.data))).await
    }

    async fn claims(&self) -> Result<Vec<Summary>> {
        let client = || self.source.client.clone();
        let (classes, places, remarks) = tokio::try_join!(
            list(Api::all(client()), "StorageClass", None, |class: StorageClass| Some((class.name_any(), class))),
            list(Api::all(client()), "PersistentVolume", None, |volume: PersistentVolume| {
                Place::of(volume, &self.source.names.driver_name)
            }),
            list(Api::<Event>::all(client()), "Event", Some("involvedObject.kind=PersistentVolumeClaim"), Remark::of),
        )?;
        let mut storage = Storage {
            driver: self.source.names.driver_name.clone(),
            classes: classes.into_iter().collect(),
            places: places.into_iter().collect(),
            ..Storage::default()
        };
        for (claim, remark) in remarks {
            storage.remarks.entry(claim).or_default().push(remark);
        }
        let claims = Api::<PersistentVolumeClaim>::all(client());
        list(claims, "PersistentVolumeClaim", None, |claim| storage.claim(&claim)).await
    }

    /// Whether an operator has lately renewed the Lease. It is `None` if the Lease cannot be read.
    async fn operator_is_active(&self) -> Option<bool> {
        let lease = Api::<Lease>::namespaced(self.source.client.clone(), &self.source.names.lease_namespace)
            .get(LEASE)
            .await
            .ok()?;
        let renewed = lease.spec.and_then(|spec| spec.renew_time);
        Some(renewed.is_some_and(|time| Timestamp::now().duration_since(time.0) < SILENCE))
    }
}

async fn list<K: Clone + Debug + DeserializeOwned, T>(
    api: Api<K>,
    kind: &str,
    fields: Option<&str>,
    mut reduce: impl FnMut(K) -> Option<T>,
) -> Result<Vec<T>> {
    let mut params = ListParams { field_selector: fields.map(Into::into), ..ListParams::default().limit(PAGE) };
    let mut all = Vec::new();
    loop {
        let page = match api.list(&params).await {
            Ok(page) => page,
            // With only the driver installed there are no CRDs.
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(all),
            Err(error) => return Err(anyhow!("cannot list {kind} objects: {}", explain(error.into()))),
        };
        all.extend(page.items.into_iter().filter_map(&mut reduce));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}
