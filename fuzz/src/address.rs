//! Lists of endpoints. A bound address is printed and passed to the peers, so it must read back as itself.

use fmq::channel::{Method, parse_endpoints};
use fmq::transport::Address;

use crate::expect_refusal;

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    match text.parse::<Address>() {
        Ok(address) => {
            assert_eq!(address.to_string().parse::<Address>().unwrap(), address);
            assert!(!address.to_string().contains('\0'));
            assert!(address.file().is_none_or(|path| (1..108).contains(&path.as_os_str().len())));
        }
        Err(error) => expect_refusal(&error),
    }
    for method in [None, Some(Method::Bind), Some(Method::Connect)] {
        let parse = |text: &str| parse_endpoints(text, method);
        let Ok(endpoints) = parse(text).inspect_err(expect_refusal) else { continue };
        assert_eq!(endpoints.len(), text.split(',').count());
        for endpoint in endpoints {
            let again = &parse(&endpoint.to_string()).unwrap()[0];
            assert_eq!((again.method, &again.address), (endpoint.method, &endpoint.address));
            if let (Method::Connect, Address::Tcp { host, port }) = (endpoint.method, &endpoint.address) {
                assert!(!host.is_empty() && host != "*" && *port != 0);
            }
        }
    }
}
