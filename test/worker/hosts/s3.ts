import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { S3 } from '@aws-sdk/client-s3';
import { succeeds } from '../../../src/core/errors';
import { Program, until } from '../../support/rig/program';
import { sparePort } from '../../support/rig/spare-port';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const credentials = { accessKeyId: 'dummy-id', secretAccessKey: 'dummy-secret' };

/** A real S3 server on loopback, for this test file. Each call of the result gives the variables for an empty store. */
export function useS3() {
  const dir = fs.mkdtempSync(path.join(tmpdir(), 'longhaul-s3-'));
  let server: Program;
  let endpoint: string;
  let stores = 0;

  beforeAll(async () => {
    const identities = [
      { name: 'test', credentials: [{ accessKey: 'dummy-id', secretKey: 'dummy-secret' }], actions: ['Admin'] },
    ];
    fs.writeFileSync(path.join(dir, 's3.json'), JSON.stringify({ identities }));
    const flags = [
      '-ip=127.0.0.1',
      `-dir=${dir}`,
      '-s3',
      '-s3.config=s3.json',
      '-s3.port.iceberg=0',
      '-master.peers=none',
    ];
    for (const part of ['master', 'volume', 'filer', 's3']) {
      const port = await sparePort();
      flags.push(`-${part}.port=${port}`, `-${part}.port.grpc=${await sparePort()}`);
      endpoint = `http://127.0.0.1:${port}`;
    }
    const sockets = ['filer', 's3'].map((part) => `-${part}.localSocket=${dir}/${part}.sock`);
    const sizes = ['-master.volumeSizeLimitMB=64', '-volume.max=30', '-volume.minFreeSpace=0'];
    server = new Program('weed', ['server', ...flags, ...sockets, ...sizes], {
      cwd: dir,
      env: { PATH: process.env.PATH, HOME: dir },
    });

    const s3 = new S3({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true, maxAttempts: 1 });
    await until('the S3 server', async () => {
      if (server.child.exitCode !== null) throw new Error(server.output.stderr);
      await succeeds(s3.createBucket({ Bucket: 'longhaul' }));
      return succeeds(s3.putObject({ Bucket: 'longhaul', Key: 'ready', Body: 'x' }));
    });
    s3.destroy();
  });
  afterAll(async () => {
    await server.kill();
    fs.rmSync(dir, { recursive: true, force: true });
  });

  return () => ({
    LONGHAUL_STORE: `s3://longhaul/store-${(stores += 1)}`,
    AWS_ENDPOINT_URL_S3: endpoint,
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
  });
}
