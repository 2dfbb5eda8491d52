//! Finds tokens where OpenClaw and Hugging Face keep them, so that none has to stand in a crontab.
use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use super::state::State;
use crate::support::{
    env::Env,
    error::{At, Problem, Result},
    json,
};

const TELEGRAM_TOKEN: &str = "TELEGRAM_BOT_TOKEN";

/// Has neither `Display` nor `Debug`, so it cannot slip into a message.
pub struct Token(String);

impl Token {
    /// Tokens go into addresses and headers, where other characters would change the request.
    fn new(text: &str, source: &str) -> Result<Self> {
        let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if text.is_empty()
            || !text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ":_-.".contains(c))
        {
            return Err(Problem::new("", format!("{source} holds no valid token"))
                .hint("copy the token there again"));
        }
        Ok(Self(text.to_owned()))
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// For a server's words, which may quote the request.
    pub fn hide_in(&self, text: &str) -> String {
        let secret = self
            .0
            .rsplit(':')
            .find(|part| !part.is_empty())
            .unwrap_or(&self.0);
        text.replace(&self.0, "[token]").replace(secret, "[token]")
    }
}

pub struct Secrets<'a> {
    state: &'a State,
    env: &'a Env,
    /// From `<state>/.env` and, after it, the `env` block of OpenClaw's config.
    stored: HashMap<String, String>,
    sees_shell: bool,
}

impl<'a> Secrets<'a> {
    pub fn new(state: &'a State, env: &'a Env) -> Self {
        Self {
            state,
            env,
            stored: stored_variables(&state.root, &state.openclaw),
            sees_shell: true,
        }
    }

    /// What a run without this shell's variables would find.
    pub fn under_cron(self) -> Self {
        Self {
            sees_shell: false,
            ..self
        }
    }

    pub fn var(&self, name: &str) -> Option<&str> {
        self.in_shell(name).or(self.stored(name))
    }

    fn in_shell(&self, name: &str) -> Option<&str> {
        if self.sees_shell {
            self.env.var(name)
        } else {
            None
        }
    }

    pub fn stored(&self, name: &str) -> Option<&str> {
        self.stored
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// A key of OpenClaw's Telegram channel, where the default account's own value goes first.
    pub fn telegram_setting(&self, key: &str) -> Option<&'a Value> {
        self.telegram_sections()
            .into_iter()
            .find_map(|section| section.get(key))
    }

    fn telegram_sections(&self) -> [&'a Value; 2] {
        let channel = &self.state.openclaw["channels"]["telegram"];
        let accounts = &channel["accounts"];
        let mut account = accounts.get(channel["defaultAccount"].as_str().unwrap_or("default"));
        if account.is_none()
            && channel
                .get("botToken")
                .or(channel.get("tokenFile"))
                .is_none()
        {
            account = accounts
                .as_object()
                .and_then(|all| all.get(all.keys().min()?));
        }
        [account.unwrap_or(channel), channel]
    }

    /// A config value, which may name a variable as `"${NAME}"` or `{source: "env", id: "NAME"}`.
    pub fn resolve<'v>(&'v self, value: &'v Value) -> Option<&'v str> {
        match value.as_str() {
            Some(text) => match text
                .strip_prefix("${")
                .and_then(|rest| rest.strip_suffix('}'))
            {
                Some(name) => self.var(name),
                None => Some(text).filter(|text| !text.trim().is_empty()),
            },
            None => self.var(value["id"].as_str().filter(|_| value["source"] == "env")?),
        }
    }

    pub fn telegram_token(&self) -> Result<Token> {
        if let Some(token) = self.in_shell(TELEGRAM_TOKEN) {
            return Token::new(token, TELEGRAM_TOKEN);
        }
        for section in self.telegram_sections() {
            if let Some(file) = self.resolve(&section["tokenFile"]) {
                return self.token_in(&self.env.path(file));
            }
            if let Some(token) = self.resolve(&section["botToken"]) {
                return Token::new(token, "channels.telegram.botToken")
                    .map_err(|problem| problem.in_file(&self.state.config_path));
            }
        }
        if let Some(token) = self.var(TELEGRAM_TOKEN) {
            return Token::new(token, TELEGRAM_TOKEN);
        }
        let dotenv = self.state.root.join(".env");
        Err(
            Problem::new(&self.state.config_path, "found no Telegram bot token").hint(format!(
                "set channels.telegram.botToken, or {TELEGRAM_TOKEN} in {}",
                dotenv.display()
            )),
        )
    }

    /// `None` will do for looking at a public Space.
    pub fn hugging_face_token(&self) -> Result<Option<Token>> {
        if let Some(token) = self.var("HF_TOKEN") {
            return Token::new(token, "HF_TOKEN").map(Some);
        }
        let home = self
            .var("HF_HOME")
            .map_or_else(|| self.env.home.join(".cache/huggingface"), PathBuf::from);
        let saved_by_login = home.join("token");
        if saved_by_login.exists() {
            self.token_in(&saved_by_login).map(Some)
        } else {
            Ok(None)
        }
    }

    fn token_in(&self, path: &Path) -> Result<Token> {
        Token::new(&read_secret_file(path)?, "the file").map_err(|problem| problem.in_file(path))
    }
}

fn read_secret_file(path: &Path) -> Result<String> {
    if !fs::metadata(path).at(path, "read it")?.is_file() {
        return Err(Problem::new(path, "cannot use it: expected a plain file")
            .hint("give the token in a file, or in its variable"));
    }
    Ok(String::from_utf8_lossy(&fs::read(path).at(path, "read it")?).into_owned())
}

/// Those of `<state>/.env` and of the config's `env` block. As in OpenClaw, a line that makes no sense is passed over.
pub(super) fn stored_variables(root: &Path, config: &Value) -> HashMap<String, String> {
    let block = &config["env"];
    let in_config = [&block["vars"], block]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten();
    let in_config =
        in_config.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned())));
    let text = read_secret_file(&root.join(".env")).unwrap_or_default();
    let dotenv = json::without_bom(text.as_bytes())
        .split(|&byte| byte == b'\n')
        .flat_map(|line| dotenvy::from_read_iter(line.trim_ascii()).flatten());
    in_config
        .chain(dotenv.filter(|(_, value)| !value.trim().is_empty()))
        .collect()
}
