//! `policy` and `settings`: the values that destinations inherit.

use holdfast_client::{DefaultsOf, proto::Policy};
use serde_json::{Value, json};

use super::{
    fault::Fault,
    output::table,
    session::Session,
    setting_flags::{DEFAULTS, POLICY, SettingFlags, settings_json, settings_table},
};

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Create a policy, or change some of its settings
    Set {
        /// Words between dots, where * is one word and # is any number: 'orders.#'
        pattern: String,
        #[command(flatten)]
        settings: SettingFlags<POLICY>,
    },
    /// List the policies, the most specific first
    List,
    /// Delete a policy
    Delete {
        /// Its pattern
        pattern: String,
    },
}

impl PolicyCommand {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let admin = session.client()?.admin();
        match self {
            Self::Set { pattern, settings } => {
                let policy = admin.set_policy(&pattern, settings.required()?).await?;
                session.result(policy_json(&policy), policy_table(&[policy]))
            }
            Self::List => {
                let policies = admin.policies().await?;
                let each: Value = policies.iter().map(policy_json).collect();
                session.result(json!({ "policies": each }), policy_table(&policies))
            }
            Self::Delete { pattern } => {
                admin.delete_policy(&pattern).await?;
                session.result(json!({ "deleted": pattern }), format!("Deleted policy {pattern}."))
            }
        }
    }
}

fn policy_json(policy: &Policy) -> Value {
    json!({ "pattern": policy.pattern, "settings": policy.settings })
}

fn policy_table(policies: &[Policy]) -> String {
    let rows = policies.iter().map(|policy| {
        let settings = policy.settings.iter().map(|(name, value)| format!("{name}={value}"));
        [policy.pattern.clone(), settings.collect::<Vec<_>>().join(" ")]
    });
    table(["PATTERN", "SETTINGS"], rows)
}

#[derive(clap::Subcommand)]
pub enum DefaultsCommand {
    /// Show the defaults
    Show(Whose),
    /// Change defaults
    Edit {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        settings: SettingFlags<DEFAULTS>,
    },
}

#[derive(clap::Args)]
pub struct Whose {
    /// The defaults of journals, which do not inherit the cluster's
    #[arg(long)]
    journals: bool,
}

impl DefaultsCommand {
    pub async fn run(self, session: &Session) -> Result<(), Fault> {
        let admin = session.client()?.admin();
        let of =
            |whose: Whose| if whose.journals { DefaultsOf::Journals } else { DefaultsOf::Cluster };
        let defaults = match self {
            Self::Show(whose) => admin.defaults(of(whose)).await?,
            Self::Edit { whose, settings } => {
                admin.edit_defaults(of(whose), settings.required()?).await?
            }
        };
        session.result(json!({ "settings": settings_json(&defaults) }), settings_table(&defaults))
    }
}
