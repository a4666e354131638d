//! Downloads from the Hugging Face hub.

use anyhow::{Context, Result};
use std::path::PathBuf;
use std::{env, fs, io};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// Downloads a file from the hub, or from `$HF_ENDPOINT`, unless it is in `~/.cache/warpfold/models` already.
/// It follows `HTTPS_PROXY` and `NO_PROXY`.
pub fn fetch(model: &str, file: &str) -> Result<PathBuf> {
    let folder = env::home_dir().unwrap_or_default().join(".cache/warpfold/models").join(model);
    let url = format!(
        "{}/{model}/resolve/main/{file}",
        env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into())
    );
    let (path, partial) = (folder.join(file), folder.join(format!("{file}.{}", std::process::id())));
    let download = || {
        let mut body = agent().get(&url).call()?.into_body().into_reader();
        fs::create_dir_all(&folder)?;
        io::copy(&mut body, &mut fs::File::create(&partial)?)?;
        anyhow::Ok(fs::rename(&partial, &path)?)
    };
    if !path.exists() {
        download().with_context(|| format!("cannot fetch {url}; name a copy of your own instead"))?;
    }
    Ok(path)
}

/// It trusts the system's certificates, which is where a company's proxy has its own.
#[allow(deprecated, reason = "the other provider is a long build of C, which these examples would wait for")]
fn agent() -> Agent {
    // This fails only when it has been done before.
    _ = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    Agent::config_builder().tls_config(tls).build().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{BufRead, BufReader};
    use std::net::TcpListener;
    use std::process::{Command, Stdio};
    use std::time::Duration;

    /// One socket is both the hub and the proxy. Only a client that takes it for a proxy says `CONNECT`.
    #[test]
    fn it_goes_through_the_proxy() {
        if env::var_os("WARPFOLD_TEST_CHILD").is_some() {
            return drop(fetch("no/model", "no-file").unwrap_err());
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", "hub::tests::it_goes_through_the_proxy"]).stdout(Stdio::null());
        for other in ["ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"] {
            child.env_remove(other);
        }
        child
            .env("HF_ENDPOINT", format!("https://{address}"))
            .env("HTTPS_PROXY", format!("http://{address}"));
        let mut child = child.env("WARPFOLD_TEST_CHILD", "1").spawn().unwrap();

        let server = std::thread::spawn(move || {
            // The first line may arrive in pieces. A client that skips the proxy sends none, and waits for a reply.
            let (socket, mut line) = (listener.accept().unwrap().0, Vec::new());
            socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
            BufReader::new(socket).read_until(b'\n', &mut line).unwrap();
            line.escape_ascii().to_string()
        });
        assert!(child.wait().unwrap().success());
        // Ends the server's wait if the child never came.
        drop(std::net::TcpStream::connect(address));
        let request = server.join().unwrap();
        assert!(request.starts_with(&format!("CONNECT {address} ")), "{request}");
    }
}
