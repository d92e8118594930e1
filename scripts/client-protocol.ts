// Temporal's client builds every type of its protocol as it loads, and a class for each call as it connects. The command
// line makes few of those calls, so its bundle has a protocol without the others.
import { createRequire } from 'node:module';
import path from 'node:path';

/** Those of the SDK's connection and its client of workflows, and two that commands make themselves. */
const CALLS = [
  'GetSystemInfo',
  'StartWorkflowExecution',
  'SignalWorkflowExecution',
  'SignalWithStartWorkflowExecution',
  'UpdateWorkflowExecution',
  'PollWorkflowExecutionUpdate',
  'ExecuteMultiOperation',
  'QueryWorkflow',
  'DescribeWorkflowExecution',
  'GetWorkflowExecutionHistory',
  'ListWorkflowExecutions',
  'CountWorkflowExecutions',
  'RequestCancelWorkflowExecution',
  'TerminateWorkflowExecution',
  'DescribeNamespace',
  'DescribeTaskQueue',
  // The answer to a start may hold this one's.
  'PollWorkflowTaskQueue',
];

/** What only workers, Temporal Cloud and the HTTP gateway speak, and what describes protocols. */
const UNUSED =
  /^\.(coresdk|temporal\.api\.cloud|grpc\.gateway|google\.api|google\.protobuf\.\w*(Descriptor|Options)\w*)$/;
const OF_A_CALL = /^\.temporal\.api\.(?:workflow|operator|test)service\.v1\.(\w+)(?:Request|Response)$/;

/** A package, a service or a type, in the JSON of protobuf.js. */
interface Definition {
  readonly nested?: Record<string, Definition>;
  readonly methods?: Record<string, unknown>;
  readonly extend?: string;
}

interface Root {
  toJSON(): Definition;
  resolveAll(): unknown;
}

const fromProtocol = createRequire(require.resolve('@temporalio/proto'));
const PROTOBUF = fromProtocol.resolve('protobufjs/light');

/** The module in which Temporal's packages find the protocol. */
const PROTOCOL_FILE = path.join(path.dirname(require.resolve('@temporalio/proto')), 'json-module.js');

/** The source of a module to take its place. */
export function clientProtocol(): string {
  const protocol = trimmed((fromProtocol(PROTOCOL_FILE) as Root).toJSON(), '');
  const { Root } = fromProtocol(PROTOBUF) as { Root: { fromJSON(json: Definition): Root } };
  // This throws if what is left refers to what was removed.
  Root.fromJSON(protocol).resolveAll();
  const json = JSON.stringify(JSON.stringify(protocol.nested));
  return `module.exports = new (require(${JSON.stringify(PROTOBUF)}).Root)().addJSON(JSON.parse(${json}));`;
}

function trimmed({ nested, methods, ...rest }: Definition, fullName: string): Definition {
  const parts = Object.entries(nested ?? {})
    .filter(([name, part]) => !part.extend && isUsed(`${fullName}.${name}`))
    .map(([name, part]) => [name, trimmed(part, `${fullName}.${name}`)] as const);
  const calls = Object.entries(methods ?? {}).filter(([name]) => CALLS.includes(name));
  return { ...rest, nested: nested && Object.fromEntries(parts), methods: methods && Object.fromEntries(calls) };
}

function isUsed(fullName: string): boolean {
  const [, call] = OF_A_CALL.exec(fullName) ?? [];
  return call === undefined ? !UNUSED.test(fullName) : CALLS.includes(call);
}
