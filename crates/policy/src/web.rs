//! Which URLs the built-in fetch may ask for, and which addresses it may connect to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::{
    destination::{covers_url, touches},
    pattern::matches,
    url::Url,
};

/// The hosts of a fetch. The gate judges the URL that a model gives; the tool asks here again about
/// each redirect, and about each address that a name turns out to have.
#[derive(Debug)]
pub struct WebScope {
    hosts: Vec<String>,
    /// In lower case.
    deny: Vec<String>,
    addresses: Vec<IpNet>,
}

impl WebScope {
    /// A scope of URL patterns, and the private `addresses` that their names may lead to.
    pub fn new(hosts: &[String], deny: &[String], addresses: Vec<IpNet>) -> Self {
        let deny = deny.iter().map(|pattern| pattern.to_lowercase()).collect();
        Self { hosts: hosts.into(), deny, addresses }
    }

    /// Why no URL could match this item of `hosts`, if none could.
    pub fn fault(pattern: &str) -> Option<&'static str> {
        let sample = pattern.replace("*://", "http://").replace(":*", ":1").replace('*', "a");
        let fault = "this is neither a host nor a plain `http` or `https` URL with no credentials";
        Url::parse(&sample).is_none().then_some(fault)
    }

    /// An address, or a range of them such as `10.0.0.0/8`.
    pub fn range(text: &str) -> Option<IpNet> {
        text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))
    }

    /// Whether the URL is listed and not denied.
    pub fn covers(&self, url: &str) -> bool {
        let lower = url.to_lowercase();
        self.hosts.iter().any(|pattern| covers_url(pattern, url))
            && !self.deny.iter().any(|pattern| matches(pattern, &lower) || touches(pattern, &lower))
    }

    /// Whether the first pattern fixes the scheme, host and port, so that one server alone matches it.
    pub fn has_home(&self) -> bool {
        self.hosts.first().is_some_and(|pattern| Url::split(pattern).is_one_origin())
    }

    /// Whether the URL may be sent the tool's credentials.
    pub fn is_home(&self, url: &str) -> bool {
        self.has_home() && self.hosts.first().is_some_and(|pattern| covers_url(pattern, url))
    }

    /// Whether a connection for `host`, which is in lower case, may go to `address`.
    ///
    /// Whoever owns a name chooses its addresses, so listing a name does not list a private address.
    pub fn admits(&self, host: &str, address: IpAddr) -> bool {
        let itself = || {
            self.names().any(|name| name == host)
                && (host.parse() == Ok(address) || (host == "localhost" && address.is_loopback()))
        };
        is_public(address)
            || itself()
            || (self.is_named(host) && self.addresses.iter().any(|range| range.contains(&address)))
    }

    /// Whether `host` may have any address, so that another may resolve it.
    pub fn admits_any(&self, host: &str) -> bool {
        self.is_named(host) && self.addresses.contains(&Ipv4Net::default().into())
    }

    /// `*` stands for public hosts alone.
    fn is_named(&self, host: &str) -> bool {
        self.names().any(|name| name != "*" && matches(&name, host))
    }

    /// Whether it reaches nothing but the public web.
    pub fn is_public(&self) -> bool {
        let private =
            |name: String| name == "localhost" || name.parse().is_ok_and(|ip| !is_public(ip));
        self.addresses.is_empty() && !self.names().any(private)
    }

    fn names(&self) -> impl Iterator<Item = String> {
        self.hosts.iter().map(|pattern| Url::split(pattern).host().to_ascii_lowercase())
    }
}

const fn v4(a: u8, b: u8, c: u8, bits: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), bits)
}

const fn v6(a: u16, b: u16, bits: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), bits)
}

/// What is not a host on the internet.
const SPECIAL_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 8),
    v4(10, 0, 0, 8),
    v4(100, 64, 0, 10),
    v4(127, 0, 0, 8),
    v4(169, 254, 0, 16),
    v4(172, 16, 0, 12),
    v4(192, 0, 0, 24),
    v4(192, 0, 2, 24),
    v4(192, 88, 99, 24),
    v4(192, 168, 0, 16),
    v4(198, 18, 0, 15),
    v4(198, 51, 100, 24),
    v4(203, 0, 113, 24),
    v4(224, 0, 0, 3),
    // Azure's channel to a machine's host, which looks public.
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
];
const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
/// Tunnels, which wrap any IPv4 address, and the ranges for examples.
const SPECIAL_V6: [Ipv6Net; 4] =
    [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
/// How a network with only IPv6 reaches IPv4 hosts.
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !SPECIAL_V4.iter().any(|range| range.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) => {
            GLOBAL_V6.contains(&address) && !SPECIAL_V6.iter().any(|range| range.contains(&address))
        }
    }
}
