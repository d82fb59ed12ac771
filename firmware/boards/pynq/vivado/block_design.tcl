# The processing system, one AXI DMA, the threshold register and the accelerator, all on one clock.
# The driver finds `dma` and `threshold` by these names.

create_bd_design system

# No board preset is needed: PYNQ has set up memory and pins by the time that it loads an overlay.
create_bd_cell -type ip -vlnv xilinx.com:ip:processing_system7:5.5 ps
set_property -dict [list \
    CONFIG.PCW_CRYSTAL_PERIPHERAL_FREQMHZ $crystal_mhz \
    CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ $clock_mhz \
    CONFIG.PCW_EN_CLK0_PORT 1 \
    CONFIG.PCW_EN_RST0_PORT 1 \
    CONFIG.PCW_USE_M_AXI_GP0 1 \
    CONFIG.PCW_USE_S_AXI_HP0 1 \
    CONFIG.PCW_S_AXI_HP0_DATA_WIDTH 64 \
] [get_bd_cells ps]
apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 \
    -config {make_external "FIXED_IO, DDR" apply_board_preset "0" Master "Disable" Slave "Disable"} [get_bd_cells ps]

create_bd_cell -type ip -vlnv xilinx.com:ip:axi_dma:7.1 dma
set_property -dict [list \
    CONFIG.c_include_sg 0 \
    CONFIG.c_sg_include_stscntrl_strm 0 \
    CONFIG.c_sg_length_width 26 \
    CONFIG.c_m_axi_mm2s_data_width 64 \
    CONFIG.c_m_axis_mm2s_tdata_width 64 \
    CONFIG.c_mm2s_burst_size 256 \
    CONFIG.c_m_axi_s2mm_data_width 64 \
    CONFIG.c_s2mm_burst_size 64 \
] [get_bd_cells dma]

create_bd_cell -type ip -vlnv xilinx.com:ip:axi_gpio:2.0 threshold
# Its second channel reads the design's identity.
set_property -dict [list \
    CONFIG.C_ALL_OUTPUTS 1 CONFIG.C_GPIO_WIDTH 32 \
    CONFIG.C_IS_DUAL 1 CONFIG.C_ALL_INPUTS_2 1 CONFIG.C_GPIO2_WIDTH 32 \
] [get_bd_cells threshold]

create_bd_cell -type ip -vlnv xilinx.com:ip:axi_interconnect:2.1 control
set_property -dict [list CONFIG.NUM_SI 1 CONFIG.NUM_MI 2] [get_bd_cells control]
create_bd_cell -type ip -vlnv xilinx.com:ip:axi_interconnect:2.1 memory
set_property -dict [list CONFIG.NUM_SI 2 CONFIG.NUM_MI 1] [get_bd_cells memory]

create_bd_cell -type ip -vlnv xilinx.com:ip:proc_sys_reset:5.0 resets
create_bd_cell -type module -reference edge_ids_accelerator accelerator

foreach {from to} {
    ps/M_AXI_GP0 control/S00_AXI
    control/M00_AXI dma/S_AXI_LITE
    control/M01_AXI threshold/S_AXI
    dma/M_AXI_MM2S memory/S00_AXI
    dma/M_AXI_S2MM memory/S01_AXI
    memory/M00_AXI ps/S_AXI_HP0
    dma/M_AXIS_MM2S accelerator/s_axis
    accelerator/m_axis dma/S_AXIS_S2MM
} {
    connect_bd_intf_net [get_bd_intf_pins $from] [get_bd_intf_pins $to]
}

foreach {from targets} {
    ps/FCLK_CLK0 {
        ps/M_AXI_GP0_ACLK ps/S_AXI_HP0_ACLK resets/slowest_sync_clk accelerator/aclk threshold/s_axi_aclk
        dma/s_axi_lite_aclk dma/m_axi_mm2s_aclk dma/m_axi_s2mm_aclk
        control/ACLK control/S00_ACLK control/M00_ACLK control/M01_ACLK
        memory/ACLK memory/S00_ACLK memory/S01_ACLK memory/M00_ACLK
    }
    ps/FCLK_RESET0_N {resets/ext_reset_in}
    resets/interconnect_aresetn {control/ARESETN memory/ARESETN}
    resets/peripheral_aresetn {
        accelerator/aresetn threshold/s_axi_aresetn dma/axi_resetn
        control/S00_ARESETN control/M00_ARESETN control/M01_ARESETN
        memory/S00_ARESETN memory/S01_ARESETN memory/M00_ARESETN
    }
    threshold/gpio_io_o {accelerator/threshold}
    accelerator/identity {threshold/gpio2_io_i}
} {
    foreach to $targets {
        connect_bd_net [get_bd_pins $from] [get_bd_pins $to]
    }
}

assign_bd_address
validate_bd_design
save_bd_design
