import { defaultPayloadConverter } from '@temporalio/common';
import { OwnerSeal, recordEarlierPayloads, scheduledAs } from '../../../src/platform/store/codecs';
import { scratch } from '../../support/scratch';

const plain = (value: unknown) => defaultPayloadConverter.toPayload(value);

async function newSeal() {
  const keyFile = scratch().path('key');
  await OwnerSeal.createKey(keyFile);
  await recordEarlierPayloads(keyFile, async (_, note) => note(plain('from before'), 'old'));
  const seal = new OwnerSeal(keyFile);
  const read = async (payload, workflowId?: string) =>
    defaultPayloadConverter.fromPayload((await seal.decode([payload], { type: 'workflow', workflowId }))[0]);
  return { seal, read };
}

test('a payload counts only for the workflow that it was sealed for, and only under this key', async () => {
  const [{ seal, read }, other] = [await newSeal(), await newSeal()];
  const sealed = seal.sealed(plain('the task'), 'mine');

  expect(Buffer.from(sealed.data!).includes('the task')).toBe(false);
  expect(await read(sealed, 'mine')).toBe('the task');
  for (const id of ['theirs', 'mine-2030-01-01T02:00:00Z', undefined]) expect(await read(sealed, id)).toBeUndefined();
  expect(await other.read(sealed, 'mine')).toBeUndefined();
  expect(await read({ ...sealed, data: sealed.data!.subarray(0, -1) }, 'mine')).toBeUndefined();
  expect(await read(seal.sealed(plain('for no workflow'), ''))).toBeUndefined();
});

test("a schedule's input counts for each of its runs", async () => {
  const { seal, read } = await newSeal();
  const sealed = seal.sealed(plain('the task'), scheduledAs('nightly'));

  expect(await read(sealed, 'nightly-2030-01-01T02:00:00Z')).toBe('the task');
  expect(await read(sealed, 'nightly-copy')).toBeUndefined();
});

test('a plain payload counts only where it was before the key', async () => {
  const { read } = await newSeal();

  expect(await read(plain('from before'), 'old')).toBe('from before');
  expect([await read(plain('from before'), 'new'), await read(plain('since'), 'old')]).toEqual([undefined, undefined]);
});
