import { randomUUID } from 'node:crypto';
import type * as Aws from '@aws-sdk/client-s3';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { type BlobStore, storing } from './blob-store';

const ADDRESS = /^s3:\/\/([\w.-]+)(?:\/+(.*?))?\/*$/;
const TIMEOUTS = { connectionTimeout: 5000, requestTimeout: 60_000, throwOnRequestTimeout: true };
/** Some servers answer 500 to those who race for one name. */
const ATTEMPTS = 8;
const [NOT_FOUND, CONCURRENT_WRITE, TAKEN] = [404, 409, 412];

/** The store that hosts share: a prefix in an S3 bucket. */
export class Bucket {
  private client: Promise<Aws.S3> | undefined;

  private constructor(
    private readonly name: string,
    private readonly prefix: string,
    private readonly env: Environment,
  ) {}

  static from(env: Environment): Bucket | undefined {
    const address = env.LONGHAUL_STORE?.trim();
    if (!address) return undefined;
    const [, name, prefix] = ADDRESS.exec(address) ?? [];
    if (!name) throw new UserError(`LONGHAUL_STORE is ${JSON.stringify(address)}. It must be like s3://bucket/prefix.`);
    return new Bucket(name, prefix ? `${prefix}/` : '', env);
  }

  get address(): string {
    return `s3://${this.name}/${this.prefix}`.replace(/\/$/, '');
  }

  blobs(folder: string): BlobStore {
    const place = `${this.address}/${folder}`;
    const start = `${this.prefix}${folder}/`;
    const get: BlobStore['get'] = async (name) => (await storing(`${place}/${name}`, this.get(start + name)))?.bytes;
    return {
      place,
      get,
      current: get,
      create: (name, bytes) => storing(`${place}/${name}`, this.create(start + name, bytes)),
      replace: (name, bytes) => storing(`${place}/${name}`, this.put({ Key: start + name, Body: bytes })),
      names: async (prefix) => (await storing(place, this.list(start + prefix))).map((key) => key.slice(start.length)),
    };
  }

  /** Some servers that speak S3 ignore the condition on a write, and would let two hosts both win a claim. */
  async assertWritesOnce(): Promise<void> {
    const write = (): Promise<boolean> => this.blobs('probes').create('written-once', Buffer.alloc(0));
    await write();
    if (await write())
      throw new UserError(`${this.address} ignores If-None-Match on a write, so nothing would be sure to happen once.`);
  }

  private async get(Key: string): Promise<{ bytes: Buffer; writer?: string } | undefined> {
    const s3 = await this.connect();
    try {
      const { Body, Metadata } = await s3.getObject({ Bucket: this.name, Key });
      return { bytes: Buffer.from((await Body?.transformToByteArray()) ?? []), writer: Metadata?.writer };
    } catch (error) {
      if (statusOf(error) === NOT_FOUND && (error as Error).name !== 'NoSuchBucket') return undefined;
      throw error;
    }
  }

  private async create(Key: string, Body: Buffer): Promise<boolean> {
    const writer = randomUUID();
    for (;;) {
      try {
        await this.put({ Key, Body, IfNoneMatch: '*', Metadata: { writer } });
        return true;
      } catch (error) {
        // The client repeats a request whose answer was lost, and the first one may be what took the name.
        if (statusOf(error) === TAKEN) return (await this.get(Key))?.writer === writer;
        if (statusOf(error) !== CONCURRENT_WRITE) throw error;
      }
    }
  }

  private async put(request: Omit<Aws.PutObjectCommandInput, 'Bucket'>): Promise<void> {
    await (await this.connect()).putObject({ Bucket: this.name, ...request });
  }

  private async list(Prefix: string): Promise<string[]> {
    const client = await this.connect();
    const { paginateListObjectsV2 } = await import('@aws-sdk/client-s3');
    const pages = paginateListObjectsV2({ client }, { Bucket: this.name, Prefix, Delimiter: '/' });
    const keys: string[] = [];
    for await (const { Contents = [] } of pages) keys.push(...Contents.flatMap(({ Key }) => Key ?? []));
    return keys;
  }

  private connect(): Promise<Aws.S3> {
    // It would print a paragraph about its later versions for each command, on Node 20.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    return (this.client ??= import('@aws-sdk/client-s3').then(async ({ S3 }) => new S3(await optionsIn(this.env))));
  }
}

/** What is left out here, the client looks for where it always does: in profiles, and in the machine's role. */
async function optionsIn(env: Environment): Promise<Aws.S3ClientConfig> {
  const { awsAgents, awsCredentialsThroughProxy } = await import('../proxy/agents.js');
  const endpoint = env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined;
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const sessionToken = env.AWS_SESSION_TOKEN;
  return {
    endpoint,
    forcePathStyle: endpoint !== undefined,
    region: env.AWS_REGION || env.AWS_DEFAULT_REGION || (endpoint && 'us-east-1'),
    credentials:
      accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey, sessionToken } : awsCredentialsThroughProxy(env),
    requestHandler: { ...TIMEOUTS, ...awsAgents(env) },
    // With that header Node fixes a request's path before an agent can address it to a proxy.
    expectContinueHeader: false,
    maxAttempts: ATTEMPTS,
  };
}

function statusOf(error: unknown): number | undefined {
  return (error as Partial<Aws.S3ServiceException>).$metadata?.httpStatusCode;
}
