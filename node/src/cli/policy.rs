//! `policy` and `settings`: the values that destinations inherit.

use holdfast_client::{DefaultsOf, proto::Policy};
use serde_json::{Value, json};

use super::{
    fault::Fault,
    output::table,
    session::Session,
    setting_flags::{DEFAULTS, EditFlags, POLICY, settings_json, settings_table},
};

#[derive(clap::Subcommand)]
pub enum PolicyCommand {
    /// Create a policy, or change some of its settings
    Set {
        /// Words between dots, where * is one word and # is any number: 'orders.#'
        pattern: String,
        #[command(flatten)]
        settings: EditFlags<POLICY>,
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
        let client = session.client()?;
        let (admin, history) = (client.admin(), client.history());
        match self {
            Self::Set { pattern, settings } => {
                let preview = async |change| history.preview_policy(&pattern, change).await;
                let policy =
                    admin.set_policy(&pattern, settings.agreed(session, preview).await?).await?;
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
        settings: EditFlags<DEFAULTS>,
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
        let client = session.client()?;
        let (admin, history) = (client.admin(), client.history());
        let of =
            |whose: Whose| if whose.journals { DefaultsOf::Journals } else { DefaultsOf::Cluster };
        let defaults = match self {
            Self::Show(whose) => admin.defaults(of(whose)).await?,
            Self::Edit { whose, settings } => {
                let of = of(whose);
                let preview = async |change| history.preview_defaults(of, change).await;
                admin.edit_defaults(of, settings.agreed(session, preview).await?).await?
            }
        };
        session.result(json!({ "settings": settings_json(&defaults) }), settings_table(&defaults))
    }
}
