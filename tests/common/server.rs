//! An HTTP server on loopback that stands in for Telegram, a webhook, the Hub or a gateway.
use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    /// `POST /path`
    pub line: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Value,
    pub at: Instant,
}

pub enum Answer {
    Json(u16, Value),
    Header(u16, &'static str),
    /// Says nothing until the client gives up.
    Hang,
    HangUp,
}

pub struct Server {
    pub port: u16,
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` sees every request so far, the present one last.
    pub fn new(answer: impl Fn(&[Request]) -> Answer + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let seen = requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else {
                    continue;
                };
                seen.lock().unwrap().push(request);
                let answer = answer(&seen.lock().unwrap());
                let (status, header, body) = match answer {
                    Answer::Json(status, body) => {
                        (status, "content-type: application/json", body.to_string())
                    }
                    Answer::Header(status, header) => (status, header, String::new()),
                    Answer::Hang => {
                        let _ = stream.read(&mut [0]);
                        continue;
                    }
                    Answer::HangUp => continue,
                };
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{header}\r\ncontent-length: {}",
                    body.len()
                );
                let _ = write!(stream, "{head}\r\nconnection: close\r\n\r\n{body}");
            }
        });
        Self {
            port,
            url: format!("http://127.0.0.1:{port}"),
            requests,
        }
    }

    /// Answers `{"ok": true}`, as the Bot API and a gateway do.
    pub fn willing() -> Self {
        Self::new(|_| Answer::ok())
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn only_request(&self) -> Request {
        let mut requests = self.requests();
        assert_eq!(requests.len(), 1, "{requests:#?}");
        requests.remove(0)
    }
}

impl Answer {
    pub fn ok() -> Self {
        Self::Json(200, json!({"ok": true}))
    }
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let line = head.next()?.rsplit_once(' ')?.0.to_owned();
    let header = |line: String| {
        line.split_once(": ")
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
    };
    let headers: HashMap<_, _> = head.filter_map(header).collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(Some(0), |length| length.parse().ok())?
    ];
    reader.read_exact(&mut body).ok()?;
    Some(Request {
        line,
        headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        at: Instant::now(),
    })
}
