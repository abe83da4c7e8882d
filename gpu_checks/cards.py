"""The GPUs that kernels are compiled for, as XLA wants them described."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Card:
    """`kind` is JAX's `device_kind`, and `shared_bytes` the most that one block may ask for."""

    name: str
    kind: str
    capability: tuple[int, int]
    shared_bytes: int
    cores: int
    threads_per_core: int
    cache_bytes: int
    bytes_per_second: int

    @property
    def target_config(self) -> str:
        major, minor = self.capability
        return f"""
          gpu_device_info {{
            threads_per_block_limit: 1024 threads_per_warp: 32
            threads_per_core_limit: {self.threads_per_core} core_count: {self.cores}
            shared_memory_per_block: 49152 shared_memory_per_block_optin: {self.shared_bytes}
            shared_memory_per_core: {self.shared_bytes + 1024}
            block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
            registers_per_core_limit: 65536 registers_per_block_limit: 65536
            memory_bandwidth: {self.bytes_per_second} l2_cache_size: {self.cache_bytes}
            fpus_per_core: 128 clock_rate_ghz: 1.7 device_memory_size: 85000000000
            cuda_compute_capability {{ major: {major} minor: {minor} }}
          }}
          platform_name: "CUDA" dnn_version_info {{ major: 9 minor: 12 }}
          device_description_str: "{self.kind}"
        """


H100 = Card("H100", "NVIDIA H100 80GB HBM3", (9, 0), 227 << 10, 132, 2048, 50 << 20, 3352 * 10**9)
A100 = Card("A100", "NVIDIA A100-SXM4-80GB", (8, 0), 163 << 10, 108, 2048, 40 << 20, 2039 * 10**9)
L4 = Card("L4", "NVIDIA L4", (8, 9), 99 << 10, 58, 1536, 48 << 20, 300 * 10**9)
CARDS = {card.name: card for card in (H100, A100, L4)}
