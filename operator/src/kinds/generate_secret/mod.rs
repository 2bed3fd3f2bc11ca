//! GenerateSecret: a Secret with random values.

mod plan;

use homelab_api::{
    ObjectName,
    kinds::generate_secret::{Facts, GenerateSecret},
};
use kube::ResourceExt;

use super::{Pass, Platform};
use crate::runtime::{Outcome, Reconcile, secret};

impl Reconcile<Platform> for GenerateSecret {
    async fn reconcile(&self, pass: &Pass, _: &mut Facts) -> Outcome {
        let name = ObjectName::of(self);
        let rotate = self.annotations().get(plan::ROTATE).map(String::as_str);
        let (fields, durable) = (&self.spec.fields, pass.durable_secret(&name).await?);
        let rotated = durable.values.annotation(plan::ROTATED);
        plan::check(fields, rotate, rotated)?;
        let mut kept = durable.values.clone().into_data();
        if durable.live.exists() {
            // A key that was taken out of both the list and the Secret is meant to go.
            kept.retain(|key, _| durable.live.bytes(key).is_some() || fields.iter().any(|field| *field.name == **key));
        }
        let data = plan::values(fields, kept.clone(), rotate, rotated, &mut rand::rng());
        if fields.iter().any(|field| field.value.is_none() && data.get(&*field.name) != kept.get(&*field.name)) {
            durable.begin_generating()?;
        }
        let data = data.iter().map(|(key, value)| (key.as_str(), value));
        durable.record(data.clone(), rotate.map(|entries| (plan::ROTATED, entries))).await?;
        let mut child = secret::child(&name, data);
        if let Some(entries) = rotate {
            child = child.annotated(plan::ROTATED, entries);
        }
        pass.apply(&child).await.map(drop)
    }
}
