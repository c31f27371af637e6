"""The SHA-256 of each benchmark file that the ProteinBERT authors published, and its sources."""

SOURCES = (
    "https://raw.githubusercontent.com/nadavbra/protein_bert/master/protein_benchmarks",
    "https://media.githubusercontent.com/media/Brandes-Lab/proteinbert_data_files/master/protein_benchmarks",
)
SHA256 = {
    "PhosphositePTM.test.csv": "b8f41f09ce42bad8ebd56a91899c5d919edd71098051098fbd37905ce6e96060",
    "PhosphositePTM.train.csv": "5ea92f344f4e95de7bb1e426e8ab350fdb1c36d4685bedf4dc3a07f80e03bc81",
    "PhosphositePTM.valid.csv": "531a86944a595a8c73867d3f8fd3fc943662934b24a3243a8d3fff1a8a43be70",
    "ProFET_NP_SP_Cleaved.test.csv": "d8c2076b375a4b201d1a402089fefc2264aaa71d24e25f40047a8f8377a85303",
    "ProFET_NP_SP_Cleaved.train.csv": "a756fbb053c80ba2a878fa8b89fb52d4ca35084b006c08af15e53141795951d9",
    "ProFET_NP_SP_Cleaved.valid.csv": "fcea14162bedaf46e1eca4ccce0a298368879be3734ea19f92779fc0e985db7f",
    "disorder_secondary_structure.test.csv": "cc04a65dceeb66dc2e591ae4b0ff9e22fed455ecf2ca2a3c6c7f487cffa20dfe",
    "disorder_secondary_structure.train.csv": "faffc2b18c42d2ec7c6f3bed407d2dc1785af8122e70b0746066799ab99aa64c",
    "disorder_secondary_structure.valid.csv": "d50257166192457f61182ce658e9ccab54dcdd5a396bd77db2ce04da0c637241",
    "fluorescence.test.csv": "9abf299968555571c316ce87226638db5020efa485081fc94b8ca96bea2b1840",
    "fluorescence.train.csv": "a9a90473b64bb94bd8289cf3f7fc023d8267e19a87d79499251aed4ef91bf4e7",
    "fluorescence.valid.csv": "0c70e8ba9a9faaf8de3443edee56406f6eec414747067490296e589cf3d6af4b",
    "remote_homology.test.csv": "ecf3e618355a87ddd76c54f502059d228b0d58bdd3a3b24f8abc80f1fe4145ce",
    "remote_homology.train.csv": "f39e9a7a2848c4b4efca891a1c8b6904fcae68a7d31b84648ef9e3c351380b0d",
    "remote_homology.valid.csv": "11d088bdb6fd4a5ee9b5e3d1f41d958b47e478b6c3daa62d928811c413ed2935",
    "scop.test.csv": "e329345ac6e2198ab118c528268c67e7359e2f171fa33b81c49c83f804c086da",
    "scop.train.csv": "d03cf22b6f736d2a3250d61cdb93aba424ccca9e18ef3092dceedf7581589324",
    "secondary_structure.test.csv": "b643ae12a320ee2a025be29a20d8bcf2ad499fa6a4b285c095b7b37044fccc5a",
    "secondary_structure.train.csv": "562382d644bc8b2de60cc34a37ccbe5b1dac54a9e5a742f8d425679cb8b8717b",
    "secondary_structure.valid.csv": "2b81de90a9f66bfcb1c6f49770bcdab11a43be146a3a81074fe3ba9658876784",
    "signalP_binary.test.csv": "849ff0591e4bb60841047680c69be8c5d74cff5ddfd3d6f7a839b8b33688f718",
    "signalP_binary.train.csv": "c2f92e8507e96d315451aefab5fe92372852f481104c2adb2933671f437249ff",
    "stability.test.csv": "b79e72cdb00e524f7804d6437b80eb3be573aee3733a8e7d0b4c72917701f65b",
    "stability.train.csv": "62cdebd9d680a0114326b4fba709e9753fdf2fb2238c8ec61ae388a55c3d1052",
    "stability.valid.csv": "b569b6f997aedf167b99a4900e3ac30754d0c6d80ff7f803d6f3e1398261e450",
}
