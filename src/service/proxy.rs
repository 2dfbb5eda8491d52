//! Chooses the proxy for a request. One that cannot be used is an error, never a direct connection.
use ureq::{Proxy, ProxyProtocol};

use crate::{
    openclaw::secrets::Secrets,
    support::{
        error::{Problem, Result},
        http::Url,
    },
};

/// In the order in which they count for an `https` address.
pub const VARIABLES: [&str; 6] = [
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "http_proxy",
    "HTTP_PROXY",
];

/// By the usual variables, also those that OpenClaw stores, since cron has no others.
pub fn for_address(url: &Url, secrets: &Secrets) -> Result<Option<Proxy>> {
    choose(url, |name| secrets.var(name))
}

/// `channels.telegram.proxy` goes before the variables.
pub fn for_telegram(url: &Url, secrets: &Secrets) -> Result<Option<Proxy>> {
    match secrets.telegram_setting("proxy") {
        Some(setting) if !url.is_loopback() && !setting.is_null() && setting != "" => {
            let address = secrets.resolve(setting).unwrap_or_default();
            parse(address, "", "channels.telegram.proxy").map(Some)
        }
        _ => for_address(url, secrets),
    }
}

fn choose<'a>(url: &Url, var: impl Fn(&str) -> Option<&'a str>) -> Result<Option<Proxy>> {
    if url.is_loopback() {
        return Ok(None);
    }
    let mut names = VARIABLES;
    if url.uri().scheme_str() == Some("http") {
        names.swap(0, 4);
        names.swap(1, 5);
    }
    let Some((name, address)) = names.into_iter().find_map(|name| Some((name, var(name)?))) else {
        return Ok(None);
    };
    let exceptions = var("no_proxy").or(var("NO_PROXY")).unwrap_or_default();
    parse(address, exceptions, name).map(Some)
}

/// An error does not quote the address, which may hold a password.
fn parse(address: &str, exceptions: &str, source: &str) -> Result<Proxy> {
    build(address, exceptions).map_err(|_| {
        Problem::new("", format!("{source} is no proxy address"))
            .hint("write it as http://HOST:PORT or socks5://HOST:PORT")
    })
}

fn build(address: &str, exceptions: &str) -> Result<Proxy, ureq::Error> {
    let parsed = Proxy::new(address.trim())?;
    // Whoever needs a proxy often cannot trust the local name server, so the proxy looks the name up.
    let mut proxy = Proxy::builder(parsed.protocol())
        .host(parsed.host())
        .port(parsed.port())
        .resolve_target(parsed.protocol() == ProxyProtocol::Socks4);
    if let Some(name) = parsed.username() {
        proxy = proxy.username(name);
    }
    if let Some(password) = parsed.password() {
        proxy = proxy.password(password);
    }
    for exception in exceptions
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
    {
        proxy = proxy.no_proxy(exception);
    }
    proxy.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &'static str)]) -> Option<String> {
        let url: Url = url.parse().unwrap();
        let proxy = choose(&url, |name| {
            Some(variables.iter().find(|it| it.0 == name)?.1)
        })
        .unwrap()?;
        (!proxy.is_no_proxy(url.uri())).then(|| proxy.host().to_owned())
    }

    #[test]
    fn no_request_to_this_machine_goes_through_a_proxy() {
        for host in [
            "localhost",
            "LocalHost.",
            "a.localhost",
            "127.0.0.1",
            "127.8.9.1",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "0.0.0.0",
        ] {
            assert_eq!(
                chosen(&format!("http://{host}:1/"), &[("ALL_PROXY", "all")]),
                None,
                "{host}"
            );
        }
        assert!(chosen("http://localhost.test/", &[("ALL_PROXY", "all")]).is_some());
    }

    #[test]
    fn the_variable_of_the_scheme_goes_first_and_exceptions_count() {
        let all = [
            ("ALL_PROXY", "socks5://all"),
            ("HTTP_PROXY", "plain:1"),
            ("HTTPS_PROXY", "http://secure"),
            ("NO_PROXY", "x.test, .inside.test"),
        ];
        assert_eq!(chosen("https://a.test", &all).unwrap(), "secure");
        assert_eq!(chosen("http://a.test", &all).unwrap(), "plain");
        assert_eq!(chosen("https://a.test", &all[..2]).unwrap(), "all");
        assert_eq!(chosen("https://a.inside.test", &all), None);
    }

    #[test]
    fn a_faulty_address_is_an_error_that_keeps_its_password() {
        let problem = parse("ftp://me:SECRET@host", "", "ALL_PROXY").unwrap_err();
        assert!(!problem.reason().contains("SECRET"));
    }
}
