//! `remuda serve`.

use std::{
    collections::BTreeMap,
    env,
    net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    time::Duration,
};

use remuda::{Cast, Masker, Team};
use remuda_server::{Access, Options, Right, Service, new_token};
use remuda_team::{printable, units};
use tokio::net::TcpSocket;

use crate::{
    cluster,
    exit::{Exit, Invalid},
    follow, out,
    overrides::Overrides,
    secrets, state,
    stored::{self, Stored},
    team_file::TeamFile,
    telemetry::Logs,
    text,
    watch::Interrupts,
};

const EXAMPLES: &str = "\
Examples:
  remuda serve team.yaml                        Prints a token, and a link to the console
  REMUDA_TOKEN=… remuda serve team.yaml --listen 127.0.0.1:9000
  remuda serve team.yaml --access access.yaml --listen 0.0.0.0:7700 --url https://agents.example.com
  remuda serve team.yaml --stdio                The team as a tool of an MCP client

Environment, without --access:
  REMUDA_TOKEN            The token for programs. It can do all but approve
  REMUDA_OPERATOR_TOKEN   The token for a person. It can approve too
  REMUDA_WEBHOOK_SECRET   Signs what is sent to --webhook";

const TOKEN: &str = "REMUDA_TOKEN";
const OPERATOR_TOKEN: &str = "REMUDA_OPERATOR_TOKEN";
/// Room for a thousand callers that connect at once.
const BACKLOG: u32 = 4096;
/// Left to itself, the system would keep megabytes for each subscriber that does not read.
const SEND_BYTES: u32 = 64 << 10;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Serve {
    #[command(flatten)]
    team: TeamFile,
    /// Where to listen: an address and a port, or a port on loopback. Port 0 is any free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7700", value_parser = address)]
    listen: SocketAddr,
    /// A file of tenants, their tokens and their limits
    #[arg(long, value_name = "FILE", conflicts_with_all = ["user", "webhook"])]
    access: Option<PathBuf>,
    /// Where callers reach the server, if that is through a proxy
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// Accept requests to this host name too; repeatable
    #[arg(long, value_name = "NAME", value_parser = host)]
    host: Vec<String>,
    /// Without --access: the user that runs act for
    #[arg(long, value_name = "NAME", value_parser = crate::text::principal)]
    user: Option<String>,
    /// Without --access: post here when a call is held for a person
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
    /// How long runs may go on after SIGTERM, before they are put aside for the next start
    #[arg(long, value_name = "TIME", default_value = "20s", value_parser = units::duration)]
    drain: Duration,
    /// Go on with stored runs although the team's tools, grants or edges have changed
    #[arg(long)]
    accept_team: bool,
    /// Serve MCP on stdin and stdout, in place of HTTP
    #[arg(long, conflicts_with_all = ["listen", "access", "url", "host", "webhook", "drain"])]
    stdio: bool,
    #[command(flatten)]
    logs: Logs,
    #[command(flatten)]
    overrides: Overrides,
}

/// The tokens that were made for this start, and so have to be shown.
#[derive(Default)]
struct Made {
    program: Option<String>,
    operator: Option<String>,
    /// Whether no token can approve.
    lacks_approver: bool,
}

impl Serve {
    pub(super) fn execute(self, state: Option<PathBuf>) -> Result<Exit, Invalid> {
        follow::block_on(self.serve(state.as_deref()))
    }

    async fn serve(&self, state: Option<&Path>) -> Result<Exit, Invalid> {
        let (stored, mut draft) = Stored::read(&self.team.path, &self.team.set)?;
        let private = self.access.as_deref().map(stored::absolute).transpose()?;
        let mut stored = Stored { overrides: self.overrides.clone(), access: private, ..stored };
        let (access, made) = self.access()?;
        cluster::keep_served(&draft.spec.name)?;
        let journal = state::open_or(state, "name another directory with --state")?;
        if let Some(run) = journal.newest_unfinished(&draft.spec.name)? {
            // Stored runs name the team's parts by their places, which an edit of its file may have moved.
            draft.align(&Cast {
                servers: BTreeMap::new(),
                ..(*journal.session(&run)?.cast).clone()
            });
        }
        let built = cluster::build(&mut stored, draft, |team, stored| {
            stored
                .protected()
                .fold(self.logs.trace(team, &[]), Team::protect)
                .journal(journal.clone())
        });
        let (engine, servers) = built.await?;
        secrets::note(&mut stored, &engine);
        let values = stored.secrets.iter().filter_map(|name| env::var(name).ok());
        let options = Options {
            source: Some(stored.to_source()?),
            masker: Masker::new(values.chain(access.secrets().iter().cloned()))
                .recognising(&stored.fingerprints),
            accept_team: self.accept_team,
            drain: self.drain,
            url: self.url.clone(),
            hosts: self.host.clone(),
            warn: Box::new(|message| out::note(format_args!("warning: {}", printable(message)))),
        };
        engine.team().warnings().iter().map(text::headline).for_each(out::note);
        if engine.is_simulated() {
            out::note("Replies are simulated by a script, not a model; tools run for real.");
        }
        let name = printable(&engine.team().spec().name);
        let service = Service::new(engine, journal, access, options).map_err(Invalid::new)?;

        let stop = Interrupts::first(match cluster::address() {
            Some(_) => "Draining. Runs that do not finish in time go on in the cluster.",
            None => "Draining. Runs that do not finish in time go on at the next start.",
        })?;
        let served = match made.program.as_deref().filter(|_| self.stdio) {
            Some(token) => service.serve_stdio(token, stop).await,
            None => {
                let cannot =
                    |error| Invalid::new(format_args!("cannot listen on {}: {error}", self.listen));
                let listener = self.bind().map_err(cannot)?;
                let at = listener.local_addr().map_err(cannot)?;
                service
                    .serve_http(listener, |resumed| self.announce(&name, at, &made, resumed), stop)
                    .await
            }
        };
        servers.stop().await;
        served.map(|()| Exit::Success).map_err(Invalid::new)
    }

    fn access(&self) -> Result<(Access, Made), Invalid> {
        if let Some(path) = &self.access {
            return Ok((Access::load(path, &|name| env::var(name).ok())?, Made::default()));
        }
        let given = |name| {
            env::var(name)
                .ok()
                .map(|it| it.trim().to_owned())
                .filter(|it| !it.is_empty() && !self.stdio)
        };
        let make = |is_needed: bool| {
            let made = is_needed.then(|| {
                new_token().ok_or_else(|| Invalid::new("the system has no randomness for a token"))
            });
            made.transpose()
        };
        let (program, operator) = (given(TOKEN), given(OPERATOR_TOKEN));
        // Whoever keeps a token out of the log would not want a stronger one written there.
        let shows_operator =
            operator.is_none() && (program.is_none() || console::user_attended_stderr());
        let lacks_approver = operator.is_none() && !shows_operator;
        let made = Made {
            program: make(program.is_none())?,
            operator: make(shows_operator)?,
            lacks_approver,
        };
        let unapproving: Vec<_> =
            Right::ALL.into_iter().filter(|&right| right != Right::Approve).collect();
        let tokens = [
            program.as_deref().or(made.program.as_deref()).map(|token| (token, &unapproving[..])),
            operator.as_deref().or(made.operator.as_deref()).map(|token| (token, &Right::ALL[..])),
        ];
        let (tenant, user) =
            (if self.stdio { "stdio" } else { "default" }, self.user.as_deref().unwrap_or("local"));
        let mut access =
            Access::single(tenant, user, tokens.into_iter().flatten()).map_err(|why| {
                Invalid::new(format_args!("{TOKEN} or {OPERATOR_TOKEN} is wrong: {why}"))
            })?;
        let is_exposed =
            !self.listen.ip().is_loopback() || self.url.is_some() || !self.host.is_empty();
        if is_exposed && access.is_guessable() {
            return Err(Invalid::new("beyond loopback, a token must have at least 16 characters"));
        }
        if let Some(url) = &self.webhook {
            let announced = access.announce_at(url, given("REMUDA_WEBHOOK_SECRET"));
            announced.map_err(|why| Invalid::new(format_args!("--webhook: {why}")))?;
        }
        Ok((access, made))
    }

    fn bind(&self) -> std::io::Result<tokio::net::TcpListener> {
        let socket = if self.listen.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // On Windows this would let another program take the port over.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.set_send_buffer_size(SEND_BYTES)?;
        socket.bind(self.listen)?;
        socket.listen(BACKLOG)
    }

    fn announce(&self, team: &str, at: SocketAddr, made: &Made, resumed: usize) {
        let near =
            if at.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, at.port()).into() } else { at };
        let mut lines = vec![format!("Serving {team} at http://{at}")];
        lines.extend(
            made.program
                .iter()
                .map(|token| format!("  Token:    {token}  (for programs; it cannot approve)")),
        );
        let key = made.operator.as_ref().map(|token| format!("#token={token}"));
        lines.push(format!("  Console:  http://{near}/{}", key.unwrap_or_default()));
        if made.lacks_approver {
            lines.push(format!("  {TOKEN} cannot approve held calls: set {OPERATOR_TOKEN}, or use `remuda approve`."));
        }
        if !at.ip().is_loopback() && self.url.is_none() {
            lines.push(
                "  This is plain HTTP: put a proxy with TLS in front, and name it with --url."
                    .into(),
            );
        }
        if resumed > 0 {
            lines.push(format!(
                "  Went on with {}.",
                text::counted(resumed as u64, "unfinished run")
            ));
        }
        out::note(lines.join("\n"));
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let port = text.trim_start_matches(':').parse().ok();
    let local = port.map(|port| SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), port));
    local
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("write it as 127.0.0.1:7700, or as a port".into())
}

fn host(text: &str) -> Result<String, &'static str> {
    let is_bracketed = text.starts_with('[') && text.ends_with(']');
    let is_bare =
        !text.is_empty() && !text.contains(['/', '*']) && (is_bracketed || !text.contains(':'));
    is_bare.then(|| text.into()).ok_or("give one name, with no scheme or port")
}
