// The user's proxy, for the clients that are built on `node:http`.
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import type { fromNodeProviderChain } from '@aws-sdk/credential-providers';
import type { Environment } from '../../core/environment';
import { connectThrough, proxiesIn, proxyHeaders, proxyTo, relays } from './upstream';

type ConnectOptions = http.RequestOptions & { readonly socket?: net.Socket };

/** The methods that Node calls on an agent. Its types leave them out. */
interface AgentMethods {
  addRequest(request: http.ClientRequest, options: ConnectOptions): void;
  createConnection(options: ConnectOptions, done?: (error: unknown, socket?: Duplex) => void): Duplex | undefined;
}

/** Undefined if no proxy is set for `protocol`, such as `https:`. It connects directly to the hosts in NO_PROXY. */
export function proxyAgent(protocol: string, env: Environment, options?: https.AgentOptions): http.Agent | undefined {
  const isSecure = protocol === 'https:';
  if (!proxiesIn(env)[isSecure ? 'https' : 'http']) return undefined;
  const agent = new (isSecure ? https : http).Agent(options);
  const own = Object.getPrototypeOf(agent) as AgentMethods;
  const urlOf = ({ host, port }: ConnectOptions): URL =>
    new URL(`${protocol}//${net.isIPv6(host ?? '') ? `[${host}]` : host}:${port}`);

  const methods: AgentMethods = {
    addRequest(request, target) {
      const url = urlOf(target);
      const proxy = proxyTo(url, env);
      if (proxy && relays(proxy, url)) {
        request.path = url.origin + request.path;
        for (const [name, value] of Object.entries(proxyHeaders(proxy))) request.setHeader(name, value);
      }
      own.addRequest.call(agent, request, target);
    },
    createConnection(target, done) {
      const url = urlOf(target);
      const proxy = proxyTo(url, env);
      if (!proxy) return own.createConnection.call(agent, target);
      void connectThrough(proxy, url)
        .then((socket) => (isSecure ? own.createConnection.call(agent, { ...target, socket }) : socket))
        .then((socket) => done?.(null, socket), done);
      return undefined;
    },
  };
  return Object.assign(agent, methods);
}

/** The limit of AWS's own agents. */
const AWS_POOL = { keepAlive: true, maxSockets: 50 };

/** For the `requestHandler` of one of AWS's clients. */
export function awsAgents(env: Environment): { httpAgent?: http.Agent; httpsAgent?: http.Agent } {
  return { httpAgent: proxyAgent('http:', env, AWS_POOL), httpsAgent: proxyAgent('https:', env, AWS_POOL) };
}

type AwsCredentials = ReturnType<typeof fromNodeProviderChain>;

/** AWS's usual chain, or undefined if no proxy is set. The machine's own role is still asked for directly. */
export function awsCredentialsThroughProxy(env: Environment): AwsCredentials | undefined {
  const requestHandler = awsAgents(env);
  if (!requestHandler.httpAgent && !requestHandler.httpsAgent) return undefined;
  let chain: Promise<AwsCredentials> | undefined;
  return async (caller) => {
    chain ??= import('@aws-sdk/credential-providers').then((aws) =>
      aws.fromNodeProviderChain({ clientConfig: { requestHandler } }),
    );
    return (await chain)(caller);
  };
}
