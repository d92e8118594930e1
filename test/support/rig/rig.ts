import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { checkWorker, prepareServer } from '../../../src/cli/services/readiness';
import { serverArguments } from '../../../src/cli/services/server';
import { findTemporalCli } from '../../../src/cli/services/temporal-cli';
import { LonghaulClient } from '../../../src/client/client';
import type { Environment } from '../../../src/core/environment';
import { succeeds } from '../../../src/core/errors';
import { temporalTarget } from '../../../src/platform/configuration/temporal';
import { longhaulHome } from '../../../src/platform/configuration/variables';
import { checkoutsHome, ownFolders } from '../../../src/platform/git/checkout-folders';
import { discardSandboxIn } from '../../../src/platform/sandbox/sandbox';
import { LONGHAUL, Program, until } from './program';
import { SCRIPTED_KEY, ScriptedModel } from './scripted-model';
import { sparePort } from './spare-port';

/** An environment built from nothing, so that no real key or endpoint can reach what runs in it. */
export function sealedEnvironment(dir: string, model: ScriptedModel): Environment {
  return {
    PATH: process.env.PATH,
    HOME: dir,
    LONGHAUL_HOME: path.join(dir, '.longhaul'),
    ANTHROPIC_API_KEY: SCRIPTED_KEY,
    ANTHROPIC_BASE_URL: model.url,
    LONGHAUL_KEEP_AWAKE: '0',
  };
}

/** What is added to the arguments and the environment with which Longhaul starts its own server. */
interface ServerTuning {
  readonly args: readonly string[];
  readonly env: Environment;
}

/** Takes a third less CPU, and still survives `kill -9`. Not for a benchmark, which must measure what users get. */
export const CHEAP_SERVER: ServerTuning = {
  args: [
    ['--sqlite-pragma', 'synchronous=OFF'],
    ['--dynamic-config-value', 'matching.numTaskqueueReadPartitions=1'],
    ['--dynamic-config-value', 'matching.numTaskqueueWritePartitions=1'],
  ].flat(),
  env: { GOGC: '800', GOMAXPROCS: '1' },
};

/** A real server and a real worker, which can be killed at will, in a scratch home, with a scripted model. */
export class Rig {
  readonly dir = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-rig-')));
  readonly env: Environment;
  readonly home: string;
  readonly address: string;
  server!: Program;
  worker!: Program;
  client!: LonghaulClient;
  temporal!: Client;
  private readonly programs: Program[] = [];

  private constructor(
    readonly model: ScriptedModel,
    private readonly temporalCli: string,
    private readonly port: number,
    private readonly tuning: ServerTuning,
    env: Environment,
  ) {
    this.address = `127.0.0.1:${port}`;
    this.env = { ...sealedEnvironment(this.dir, model), TEMPORAL_ADDRESS: this.address, ...env };
    this.home = longhaulHome(this.env);
  }

  /** `env` is added to the environment of everything in it. */
  static async start(env: Environment = {}, tuning: ServerTuning = { args: [], env: {} }): Promise<Rig> {
    const temporalCli = await findTemporalCli(process.env, console.error);
    const rig = new Rig(await ScriptedModel.start(), temporalCli, await sparePort(), tuning, env);
    await rig.startServer();
    await rig.startWorker();
    rig.client = await LonghaulClient.connect(temporalTarget(rig.address, {}), rig.env);
    // One page of a history can be over gRPC's default limit.
    const channelArgs = { 'grpc.enable_http_proxy': 0, 'grpc.max_receive_message_length': -1 };
    rig.temporal = new Client({ connection: Connection.lazy({ address: rig.address, channelArgs }) });
    return rig;
  }

  async startServer(): Promise<void> {
    const database = path.join(this.dir, 'temporal.db');
    const args = [...serverArguments({ port: this.port, database }), ...this.tuning.args];
    this.server = this.temporalCommand(args, this.tuning.env);
    await until('the server', () => succeeds(prepareServer(this.address, database)));
  }

  async startWorker(env: Environment = {}): Promise<void> {
    this.worker = this.longhaul(['worker'], { env });
    await until('the worker', () => succeeds(checkWorker(this.address, this.worker.child.pid ?? 0)));
  }

  /** `kill -9`, and then a new worker. */
  async replaceWorker(env: Environment = {}): Promise<void> {
    await this.worker.kill();
    await this.startWorker(env);
  }

  /** Where the worker makes checkouts. */
  get checkouts(): string {
    return checkoutsHome(this.home);
  }

  longhaul(args: string[], options: { cwd?: string; env?: Environment; stdin?: string } = {}): Program {
    const { cwd = this.dir, env, stdin } = options;
    return this.keep(new Program(process.execPath, [LONGHAUL, ...args], { cwd, stdin, env: { ...this.env, ...env } }));
  }

  temporalCommand(args: string[], env: Environment = {}): Program {
    return this.keep(new Program(this.temporalCli, args, { cwd: this.dir, env: { ...this.env, ...env } }));
  }

  /** Replaces settings.json, for the sessions that start from now on. */
  configure(settings: object): void {
    fs.writeFileSync(path.join(this.home, 'settings.json'), JSON.stringify(settings));
  }

  async stop(): Promise<void> {
    await Promise.all([this.client[Symbol.asyncDispose](), this.temporal.connection.close()]);
    await this.dismantle();
  }

  /** Leaves the clients open, for a process that is about to exit: closing one in mid-retry throws from a timer. */
  async dismantle(): Promise<void> {
    await Promise.all(this.programs.map((program) => program.kill()));
    this.model.close();
    // Commands outlive their worker, and would go on for ever.
    for (const kind of [path.join(this.home, 'sessions'), ...ownFolders(this.home).map((own) => `${own}/worktrees`)]) {
      for (const name of await fs.promises.readdir(kind).catch(() => [])) await discardSandboxIn(path.join(kind, name));
    }
    await fs.promises.rm(this.dir, { recursive: true, force: true, maxRetries: 5 });
  }

  private keep(program: Program): Program {
    this.programs.push(program);
    return program;
  }
}
