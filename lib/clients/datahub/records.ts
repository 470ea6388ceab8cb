// The operations that write to DataHub, and those that read back what they wrote.
import { z } from 'zod';
import { listSchema, urnSchema } from './shapes.js';

export const RECORDS = {
  text: `query records($urn: String!) {
    dataset(urn: $urn) { contract { urn status { state } } institutionalMemory { elements { url label } } }
  }`,
  answer: z.object({
    dataset: z.object({
      contract: urnSchema.extend({ status: z.object({ state: z.string() }).nullish() }).nullable(),
      institutionalMemory: z
        .object({ elements: listSchema(z.object({ url: z.string(), label: z.string() })) })
        .nullable(),
    }),
  }),
};

export const ASSERTIONS = {
  text: `query assertions($urn: String!, $start: Int!, $count: Int!) {
    dataset(urn: $urn) { assertions(start: $start, count: $count) { total items: assertions { urn info { type } } } }
  }`,
  answer: z.object({
    dataset: z.object({
      assertions: z.object({
        total: z.number(),
        items: listSchema(urnSchema.extend({ info: z.object({ type: z.string() }).nullish() })),
      }),
    }),
  }),
};

export const PROPOSE_CONTRACT = {
  text: `mutation proposeContract($input: UpsertDataContractInput!) { upsertDataContract(input: $input) { urn } }`,
  answer: z.object({ upsertDataContract: urnSchema }),
};

export const ADD_LINK = {
  text: `mutation addLink($input: AddLinkInput!) { addLink(input: $input) }`,
  answer: z.object({ addLink: z.boolean().nullable() }),
};
