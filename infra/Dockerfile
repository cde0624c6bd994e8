# From the repository's root: docker build -f infra/Dockerfile --build-arg VERSION="$(git describe --always)" -t breakwater .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=unknown
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X example.com/breakwater/internal/operator/cli.release=$VERSION" -o /breakwater ./cmd/breakwater

FROM scratch
ARG VERSION=unknown
LABEL org.opencontainers.image.version=$VERSION
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /breakwater /breakwater
USER 65532:65532
ENV BREAKWATER_ADDR=:8080
EXPOSE 8080
ENTRYPOINT ["/breakwater"]
CMD ["serve"]
