//! The gateways in this pod's routing table. With most network plugins, the pod's own node connects
//! to the pod from such an address, which the Node object need not show.

use std::{fs::read_to_string, net::IpAddr};

/// Reads the gateways' addresses. There are none where the tables cannot be read.
pub fn read() -> Vec<IpAddr> {
    let table = |path| read_to_string(path).unwrap_or_default();
    parse(&table("/proc/net/route"), &table("/proc/net/ipv6_route"))
}

/// Linux prints an IPv4 address as a number in the machine's byte order, and an IPv6 one byte by
/// byte.
fn parse(ipv4_table: &str, ipv6_table: &str) -> Vec<IpAddr> {
    let ipv4 = column(ipv4_table, 2).filter_map(|hex| u32::from_str_radix(hex, 16).ok());
    let ipv6 = column(ipv6_table, 4).filter_map(|hex| u128::from_str_radix(hex, 16).ok());
    let ipv4 = ipv4.map(|number| IpAddr::from(number.to_ne_bytes()));
    let ipv6 = ipv6.map(|number| IpAddr::from(number.to_be_bytes()));
    ipv4.chain(ipv6)
        .filter(|address| !address.is_unspecified())
        .collect()
}

fn column(table: &str, index: usize) -> impl Iterator<Item = &str> {
    table
        .lines()
        .filter_map(move |row| row.split_whitespace().nth(index))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_routes_with_a_next_hop_give_a_gateway() {
        let ipv4 = "Iface\tDestination\tGateway \tFlags\neth0\t00000000\t0100F40A\t0003\neth0\t0100F40A\t00000000\t0005\n";
        let any = "0".repeat(32);
        let ipv6 = format!(
            "{any} 00 {any} 00 fd000000000000000000000000000001 00000400\n{any} 00 {any} 00 {any} ffffffff\n"
        );
        let gateways: Vec<String> = parse(ipv4, &ipv6).iter().map(IpAddr::to_string).collect();
        assert_eq!(gateways, ["10.244.0.1", "fd00::1"]);
    }
}
