// Finds the payloads in a message of Temporal's API, as protobuf.js decodes it or as the Web UI's JSON has it.
import { tryOrUndefined } from '../../../core/errors';
import { type OwnerSeal, type Payload, scheduledAs } from '../../../platform/store/codecs';

/** The server reads search attributes, and no codec covers headers. */
const NEVER_ENCODED = new Set(['searchAttributes', 'header']);

type ProtoMessage = Record<string, unknown>;

/** Gives what is to replace the payload, if anything. */
export type PayloadVisitor = (payload: Payload, workflowId: string) => Payload | undefined | void;

/** Visits each payload with the id of the workflow that it is for, which the nearest message around it names. */
export function visitPayloads(message: unknown, workflowId: string, visit: PayloadVisitor): void {
  if (!isMessage(message)) return;
  if (isMessage(message.metadata) && 'encoding' in message.metadata) return replace(message, workflowId, visit);
  const scope = idIn(message) ?? idIn(message.workflowExecution) ?? idIn(message.execution) ?? workflowId;
  for (const [name, value] of Object.entries(message)) {
    const started = name === 'action' && isMessage(value) && isMessage(value.startWorkflow) && value.startWorkflow;
    if (started) visitPayloads({ ...started, workflowId: scheduledAs(idIn(started) ?? '') }, scope, visit);
    else if (!NEVER_ENCODED.has(name)) visitPayloads(value, scope, visit);
  }
}

export function sealPayloads(message: unknown, workflowId: string, seal: OwnerSeal): void {
  visitPayloads(message, workflowId, (payload, id) => seal.sealed(payload, id));
}

/** A reader sees what a stranger has sent. A worker, which would act on it, does not. */
export function openPayloads(message: unknown, seal: OwnerSeal, isForWorker = false): void {
  visitPayloads(
    message,
    '',
    (payload, id) => seal.opened(payload)?.payload ?? (isForWorker ? seal.unlessForeign(payload, id) : undefined),
  );
  restoreFailures(message);
}

/** A worker that encrypts moves each failure's message into a payload. */
function restoreFailures(message: unknown): void {
  if (!isMessage(message)) return;
  for (const value of Object.values(message)) restoreFailures(value);
  if (!isMessage(message.encodedAttributes)) return;
  const text = bytesOf(message.encodedAttributes.data).toString();
  // It may also be encrypted with a key of the user's, which the gate does not have.
  const moved = tryOrUndefined(() => JSON.parse(text) as ProtoMessage | null);
  if (typeof moved?.message !== 'string' || typeof moved.stack_trace !== 'string') return;
  Object.assign(message, { message: moved.message, stackTrace: moved.stack_trace, encodedAttributes: undefined });
}

function replace(found: ProtoMessage, workflowId: string, visit: PayloadVisitor): void {
  const metadata = found.metadata as ProtoMessage;
  const changed = visit({ metadata: mapValues(metadata, bytesOf), data: bytesOf(found.data) }, workflowId);
  if (!changed) return;
  const isJson = typeof metadata.encoding === 'string';
  const written = (bytes: unknown): unknown => (isJson ? bytesOf(bytes).toString('base64') : bytes);
  found.metadata = mapValues(changed.metadata ?? {}, written);
  found.data = written(changed.data);
}

function bytesOf(value: unknown): Buffer {
  if (typeof value === 'string') return Buffer.from(value, 'base64');
  return ArrayBuffer.isView(value) ? Buffer.from(value.buffer, value.byteOffset, value.byteLength) : Buffer.alloc(0);
}

function mapValues<T>(fields: ProtoMessage, change: (value: unknown) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, change(value)]));
}

function idIn(message: unknown): string | undefined {
  return (isMessage(message) && typeof message.workflowId === 'string' && message.workflowId) || undefined;
}

function isMessage(value: unknown): value is ProtoMessage {
  return typeof value === 'object' && value !== null && !ArrayBuffer.isView(value);
}
