//! The names of files and folders that usually hold secrets.

/// Whether a relative path, in lower case, is or lies beneath such a name.
pub(crate) fn holds_secrets(path: &str) -> bool {
    let (mut parent, mut in_git) = ("", false);
    path.split('/').any(|name| {
        // Git keeps the credentials of remotes in its configuration, and each submodule has its own.
        let secret =
            by_name(name) || by_place(parent, name) || (in_git && name.starts_with("config"));
        in_git |= name == ".git";
        parent = name;
        secret
    })
}

#[rustfmt::skip]
fn by_name(name: &str) -> bool {
    // A backup of a secret is the same secret.
    let name = name.trim_end_matches('~');
    let name = [".bak", ".old", ".orig", ".backup"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    matches!(
        extension,
        "env" | "envrc" | "pem" | "key" | "p8" | "p12" | "pfx" | "ppk" | "jks" | "keystore" | "kdbx" | "tfstate"
            | "tfvars" | "ssh" | "aws" | "azure" | "gnupg" | "kube" | "netrc" | "npmrc" | "pypirc" | "pgpass"
            | "htpasswd" | "git-credentials" | "vault-token" | "dockercfg" | "s3cfg" | "bash_history" | "zsh_history"
            | "creds"
    ) || matches!(name, "_netrc" | ".my.cnf" | ".secrets" | "kubeconfig")
        || [".env.", ".env-", ".env_", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"]
            .iter()
            .any(|start| name.starts_with(start))
        || (matches!(extension, "" | "json" | "yaml" | "yml" | "toml" | "ini" | "xml" | "csv" | "txt" | "db")
            && (stem.ends_with("credentials")
                || stem.starts_with("client_secret")
                || matches!(stem, "service-account" | "service_account")
                || (stem == "secrets" && !extension.is_empty())))
        || name == ".credentials"
}

fn by_place(parent: &str, name: &str) -> bool {
    matches!((parent, name), (".docker", "config.json") | (".config", "gcloud" | "gh"))
}
