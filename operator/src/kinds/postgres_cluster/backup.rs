//! Scheduled dumps, and how the last ones went.

use homelab_api::{
    ApiKind, ObjectName, Reason,
    job::output,
    kinds::postgres_cluster::{Backup, BackupFacts, PORT, PostgresCluster},
};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use serde_json::json;

use crate::{
    kinds::{
        Pass,
        shared::{
            job::{self, Script},
            workload,
        },
    },
    runtime::{Child, Outcome, Owner, list_labelled},
};

/// Keeps the CronJob for dumps, and records how its Jobs ended. A failed backup is reported but never keeps the server
/// from being Ready, because every app waits for that.
pub async fn keep(cluster: &PostgresCluster, pass: &Pass, class: &str, facts: &mut Option<BackupFacts>) -> Outcome {
    let Some(backup) = &cluster.spec.server.backup else {
        *facts = None;
        return pass.remove(&ApiKind::of::<CronJob>().named(&ObjectName::of(cluster))).await;
    };
    let (facts, owner) = (facts.get_or_insert_default(), pass.owner());
    let before = facts.clone();
    let host = pass.settings().service_host(&owner.address.object.namespace, &owner.address.object.name);
    let set_up = async {
        pass.apply(&workload::claim(&cluster.backup_claim(), &backup.storage, class)).await?;
        pass.apply(&cron_job(cluster, &owner, backup, host)).await
    };
    let refusal = match set_up.await {
        Err(halt) if halt.is_transient() => return Err(halt),
        outcome => outcome.err().map(|halt| halt.message()),
    };
    let jobs: Vec<Job> = list_labelled(pass.client(), &owner.address.object.namespace, owner.identity()).await?;
    for job in jobs {
        // Reading the Job causes a pass when it ends. The CronJob would not tell of one that was started by hand.
        pass.read(&ApiKind::of::<Job>().named(&ObjectName::of(&job))).await?;
        let Some(ending) = job::ending(pass.client(), &job).await? else { continue };
        let time = Some(ending.time);
        match ending.failure {
            None if time > facts.last_success => {
                facts.last_success = time;
                if let Some(note) = output(job::pods(pass.client(), &job).await?) {
                    pass.announce(Reason::DumpsRemoved, note.trim().into(), true).await;
                }
            }
            Some(why) if time >= facts.last_failure => (facts.last_failure, facts.message) = (time, Some(why)),
            _ => {}
        }
    }
    if facts.last_failure.is_none() || facts.last_failure < facts.last_success {
        facts.message = None;
    }
    facts.message = refusal.or(facts.message.take());
    let is_news = (&facts.message, &facts.last_failure) != (&before.message, &before.last_failure);
    if let Some(why) = facts.message.as_ref().filter(|_| is_news) {
        pass.announce(Reason::BackupFailed, why.clone(), true).await;
    }
    Ok(())
}

fn cron_job(cluster: &PostgresCluster, owner: &Owner, backup: &Backup, host: String) -> Child {
    let name = ObjectName::of(cluster);
    let script = Script {
        image: cluster.image(),
        text: include_str!("backup.sh"),
        variables: vec![
            ("PGHOST", host),
            ("PGPORT", PORT.to_string()),
            ("PGCONNECT_TIMEOUT", "10".into()),
            ("KEEP", backup.keep.to_string()),
        ],
        login: Some(&name.name),
        claim: &cluster.backup_claim().name,
        read_only: false,
    };
    let spec = json!({
        "schedule": backup.schedule,
        "timeZone": backup.time_zone,
        "concurrencyPolicy": "Forbid",
        "successfulJobsHistoryLimit": 1,
        "failedJobsHistoryLimit": 1,
        "jobTemplate": {"metadata": {"labels": owner.labels()}, "spec": job::spec(owner, &script)},
    });
    Child::new(ApiKind::of::<CronJob>().named(&name), json!({"spec": spec}))
}
