module interceptor

go 1.24
