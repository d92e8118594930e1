// Temporal's client builds every type of its protocol as it loads, which is the largest part of a command's start.
import { createRequire } from 'node:module';
import path from 'node:path';

interface Root {
  lookup(name: string): Root & { readonly parent: Root };
  remove(part: Root): unknown;
  resolveAll(): unknown;
  toJSON(): { nested: unknown };
}

/** What only workers, Temporal Cloud's own API and the HTTP gateway speak. */
const UNUSED = ['coresdk', 'temporal.api.cloud', 'grpc.gateway'];

const fromClient = createRequire(require.resolve('@temporalio/client'));

/** The module that describes the protocol. */
const PROTOCOL_FILE = path.join(path.dirname(fromClient.resolve('@temporalio/proto')), 'json-module.js');

/** The source of a module to take its place, with only what a client needs. */
export function clientProtocol(): string {
  const root = fromClient(PROTOCOL_FILE) as Root;
  for (const part of UNUSED.map((name) => root.lookup(name))) part.parent.remove(part);
  const json = JSON.stringify(root.toJSON().nested, (key, value: unknown) =>
    key === 'parsedOptions' ? undefined : value,
  );
  // This throws if what is left refers to what was removed.
  root.resolveAll();
  const protobuf = createRequire(PROTOCOL_FILE).resolve('protobufjs/light');
  return `module.exports = new (require(${JSON.stringify(protobuf)}).Root)().addJSON(JSON.parse(${JSON.stringify(json)}));`;
}
