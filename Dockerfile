FROM node:22-slim AS build
WORKDIR /opt/quorate
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts && rm -r src cluster

FROM node:22-slim
COPY --from=build /opt/quorate /opt/quorate
# Manifests that were written for etcd run the command by that name.
RUN ln -s /opt/quorate/bin/quorate.cjs /usr/local/bin/quorate \
 && ln -s /opt/quorate/bin/quorate.cjs /usr/local/bin/etcd \
 && install -d -o node -g node -m 700 /var/lib/quorate
# The user `node`, by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /var/lib/quorate
VOLUME /var/lib/quorate
EXPOSE 2379 2380
CMD ["quorate"]
