//! Keys and certificates from PEM, PKCS12 and JKS stores.
